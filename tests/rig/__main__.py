"""`python -m rig` downloads and builds all that the tests would, so that they need not wait."""

from rig.edge import keycloak_home
from rig.images import RECIPES
from support.clouds.azurite import installed as azurite
from support.kafka import jars
from support.servers import postgresql

for build in (*RECIPES.values(), keycloak_home, jars, azurite, postgresql):
    build()
