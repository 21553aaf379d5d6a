"""A local cluster that is filled with HelloApps."""

import contextlib

import etcd
from harness import large_cluster

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.manifests.cluster import apply
from kubewright.manifests.crd import crds
from kubewright.manifests.options import Options
from kubewright.operators.hello import HelloApp, HelloAppSpec, operator

FOLDER = "hello.kubewright.dev/helloapps"
"""Where etcd keeps HelloApps."""
WRITES = {"resource": "helloapps|deployments", "verb": "APPLY|PATCH|POST|PUT"}
"""The labels of an operator's writes in the API server's metrics."""


def app(number, size=2):
    metadata = kw.ObjectMeta(name=f"app-{number}")
    return HelloApp(metadata=metadata, spec=HelloAppSpec(image="nginx:1.29", size=size))


@contextlib.asynccontextmanager
async def populated(count):
    """Yield a cluster with so many HelloApps and no controllers, and a client for it."""
    with large_cluster(controllers=False, node=False) as cluster:
        async with kw.Client(cluster.kubeconfig) as client:
            await apply(client, crds(operator, Options(name="hello", namespace="default")))
            await client.create(app(0))
            etcd.multiply(cluster, FOLDER, "helloapps", count)
            yield cluster, client


def last_listed(count):
    """Return the number of the HelloApp that comes last in the server's lists."""
    return max(range(count), key=str)


async def resize(client, number, size):
    await client.patch(app(number), {"spec": {"size": size}})


async def until_resized(client, running, number, size, pause):
    while (await client.get(Deployment, f"app-{number}") or Deployment()).spec.replicas != size:
        await running.sleep(pause)


async def check_converged(client):
    for obj in await client.list(HelloApp):
        assert obj.status.observed_generation == obj.metadata.generation, obj
