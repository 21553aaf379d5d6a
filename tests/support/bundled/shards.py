"""Running a bundled operator as several processes that share its objects."""

import contextlib

from kubewright.cli.target import load
from kubewright.manifests import rbac
from kubewright.manifests.crd import crds
from kubewright.manifests.options import Options
from kubewright.testing import eventually
from kubewright.testing.runner import install
from kubewright.testing.workspace import Workspace
from support.processes import Copy

DEADLINES = "--deadline=lease=30,lease_renew=25,lease_retry=0.5"


@contextlib.asynccontextmanager
async def two_shards(world, name, **environment):
    """Run two replicas with the operator's own RBAC, and wait until each has half of the slots."""
    operator = load(name)
    options = Options(name=name, namespace=world.namespace, shards=2)
    await install(world.cluster, [*crds(operator, options), *rbac.roles(operator, options)])
    user = f"system:serviceaccount:{world.namespace}:{name}"
    kubeconfig = world.cluster.kubeconfig_for(user, namespace=world.namespace)
    with Workspace() as workspace:
        replicas = [
            Copy(workspace, name, kubeconfig, "--shards=2", DEADLINES, **environment)
            for _ in range(2)
        ]

        def have_half_each():
            slots = [replica.metric("kubewright_shard_slots") for replica in replicas]
            assert slots == [60, 60], "\n".join([str(slots), *(each.log for each in replicas)])
            return True

        await eventually(have_half_each)
        yield replicas
        assert all(replica.metric("controller_runtime_reconcile_total") for replica in replicas)
