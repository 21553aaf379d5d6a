"""`python -m rig` downloads and builds what the tests would, so that they need not wait."""

from rig.edge import keycloak_home
from rig.images import RECIPES
from support.clouds.azurite import installed as azurite
from support.kafka import jars
from support.servers import postgresql

# Only a test that is marked `long` needs the newer OpenSearch.
recipes = [build for name, build in RECIPES.items() if not name.endswith(":3.5.0")]
for build in (*recipes, keycloak_home, jars, azurite, postgresql):
    build()
