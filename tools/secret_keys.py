"""Finds the Secrets that the bundled operators write, by running each on its samples."""

import asyncio

import kubewright as kw
from kubewright.cli.target import samples
from kubewright.k8s.core.v1 import Secret
from kubewright.manifests import cluster as manifests
from kubewright.model import yaml
from kubewright.runtime.base import well_known
from kubewright.testing import LocalCluster, running
from tools import surface

CONVERGE_SECONDS = 150
_OPTIONAL_PARTS = {
    "PostgresCluster": {"pooler": {}},
    "OpenSearchCluster": {"dashboards": {}},
    "KafkaConnection": {"ca": {"name": "kafka-admin", "key": "password"}},
}
"""What the samples leave out, and what brings further Secrets or keys. Any text will do as a CA."""


def current():
    """Return the type and the keys of each Secret, by its operator and its name."""
    with LocalCluster() as cluster:
        return asyncio.run(_of_all(cluster))


async def _of_all(cluster):
    for package in surface.operators().values():
        await _converge(package.operator, cluster)
    async with kw.Client(cluster.kubeconfig) as client:
        secrets = await client.list(Secret, namespace=kw.ALL_NAMESPACES, labels=well_known.OPERATOR)
    part = {}
    for secret in secrets:
        subject = f"{secret.metadata.name} of {secret.metadata.labels[well_known.OPERATOR]}"
        part[subject] = [f"is {secret.type}", *sorted(secret.data)]
    return dict(sorted(part.items()))


async def _converge(operator, cluster):
    """Apply an operator's samples, and wait until each of its own objects is ready."""
    objects = [data for file in samples(operator) for data in yaml.load_objects(file)]
    for data in objects:
        if data["kind"] in _OPTIONAL_PARTS:
            data["spec"] = _OPTIONAL_PARTS[data["kind"]] | data["spec"]
    async with running(operator, cluster) as live:
        for obj in await manifests.apply(live.client, objects):
            if obj.api_version.startswith(f"{operator.name}."):
                await live.ready(obj, CONVERGE_SECONDS)
        await live.settle()
