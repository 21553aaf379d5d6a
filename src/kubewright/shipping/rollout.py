"""Deploys an operator to a cluster, and removes it again.

Every object of an installation carries the label `kubewright.dev/installation`, which holds the
operator's namespace and name. That is how `deploy` tells its own objects from those of others, and
how it finds what an earlier version needed and this one does not.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

from kubewright.client.client import Client
from kubewright.client.errors import NotServed
from kubewright.client.rest.endpoint import ALL_NAMESPACES
from kubewright.k8s.apps.v1 import Deployment
from kubewright.manifests import cluster
from kubewright.manifests.installation import installation
from kubewright.manifests.options import Options
from kubewright.model.codec import Json
from kubewright.model.errors import Error
from kubewright.model.readiness import is_ready
from kubewright.model.resource import Resource, describe
from kubewright.runtime.base.apis import CONFIGURATIONS
from kubewright.runtime.operator import Operator
from kubewright.shipping.progress import diagnose

ROLLOUT_POLL_INTERVAL = 1
SHUTDOWN_POLL_INTERVAL = 0.2
SHUTDOWN_TIMEOUT = 60
"""How many seconds `undeploy` waits for the operator's pods to stop."""

_KINDS_IN_DELETION_ORDER = {
    "admissionregistration.k8s.io/v1": [api.kind for api in CONFIGURATIONS.values()],
    "apps/v1": ["Deployment"],
    "policy/v1": ["PodDisruptionBudget"],
    "monitoring.coreos.com/v1": ["ServiceMonitor", "PrometheusRule"],
    "cert-manager.io/v1": ["Certificate", "Issuer"],
    "rbac.authorization.k8s.io/v1": ["RoleBinding", "Role", "ClusterRoleBinding", "ClusterRole"],
    "v1": ["Service", "Secret", "ConfigMap", "ServiceAccount"],
}
"""Every kind that an installation can hold, apart from its CRDs and its Namespace."""


async def deploy(
    client: Client,
    operator: Operator,
    options: Options,
    timeout: float,
    report: Callable[[str], None],
) -> None:
    """Apply the installation, wait for the rollout, and delete what is no longer part of it.

    `report` is called with a line of progress whenever the reason for waiting changes.
    """
    objects = installation(operator, options)
    for data in objects:
        await _check_may_apply(client, data, options)
    applied_uids = {obj.metadata.uid for obj in await cluster.apply(client, objects)}
    await _wait_for_rollout(client, options, timeout, report)
    # This comes last, since the old pods may have needed these objects.
    async for obj in _installed_objects(client, options):
        if obj.metadata.uid not in applied_uids:
            await client.delete(obj)


async def undeploy(client: Client, options: Options) -> list[Resource]:
    """Delete and return the installation's objects. Its CRDs and its Namespace stay."""
    objects = [obj async for obj in _installed_objects(client, options)]
    for obj in objects:
        if obj.kind == "Deployment":
            # The pods keep their permissions until they have stopped.
            await client.delete(obj, propagation="Foreground")
            await _wait_for_shutdown(client, obj.metadata.name, options.namespace)
        else:
            await client.delete(obj, propagation="Background")
    return objects


async def deployments_of_other_tools(client: Client, options: Options) -> list[Deployment]:
    """Return the operator's Deployments in its namespace that `deploy` did not make."""
    deployments = await client.list(Deployment, namespace=options.namespace, labels=options.labels)
    return [obj for obj in deployments if not _is_in_installation(obj, options)]


async def other_installations(client: Client, options: Options) -> list[str]:
    """Return the other namespaces in which this operator is installed."""
    deployments = await client.list(Deployment, namespace=ALL_NAMESPACES, labels=options.labels)
    others = [obj for obj in deployments if not _is_in_installation(obj, options)]
    return sorted({obj.metadata.namespace for obj in others})


def _is_in_installation(obj: Resource, options: Options) -> bool:
    return obj.metadata.labels.items() >= options.installation_label.items()


async def _check_may_apply(client: Client, data: Json, options: Options) -> None:
    """Raise unless the object's kind is served, and no one else's object has its name."""
    kind = await client.kind(data["apiVersion"], data["kind"])
    metadata = data["metadata"]
    live = await client.get(kind, metadata["name"], namespace=metadata.get("namespace"))
    if live is None or live.kind == "Namespace":
        return
    if live.kind == "CustomResourceDefinition":
        # Installations share a CRD, unless its conversion webhook belongs to one of them.
        webhook = live.to_dict()["spec"].get("conversion", {}).get("webhook", {})
        service = webhook.get("clientConfig", {}).get("service", {})
        may_apply = service.get("namespace") in (None, options.namespace)
    else:
        may_apply = _is_in_installation(live, options)
    if not may_apply:
        what = describe(live.kind, live.metadata.namespace, live.metadata.name)
        raise Error(
            f"nothing was changed, since {what} is not part of this installation\n"
            "Check --namespace; or remove it, with whatever installed it."
        )


async def _installed_objects(client: Client, options: Options) -> AsyncIterator[Resource]:
    """Yield the objects that have the installation label, in the order in which to delete them."""
    labels = options.installation_label
    for api_version, names in _KINDS_IN_DELETION_ORDER.items():
        for name in names:
            is_in_watched_namespaces = name in ("Role", "RoleBinding")
            namespace = ALL_NAMESPACES if is_in_watched_namespaces else options.namespace
            with contextlib.suppress(NotServed):
                kind = await client.kind(api_version, name)
                for obj in await client.list(kind, namespace=namespace, labels=labels):
                    yield obj


async def _wait_for_rollout(
    client: Client, options: Options, timeout: float, report: Callable[[str], None]
) -> None:
    deadline = time.monotonic() + timeout
    last_message = ""
    while True:
        deployment = await client.get(Deployment, options.name, namespace=options.namespace)
        if deployment is None:
            raise Error(f"the Deployment {options.name} was deleted while it rolled out")
        if is_ready(deployment):
            return
        diagnosis = await diagnose(client, deployment)
        if diagnosis.is_fatal or time.monotonic() > deadline:
            raise Error(f"{options.name} did not roll out: {diagnosis.message}")
        if diagnosis.message != last_message:
            last_message = diagnosis.message
            report(f"waiting: {last_message}")
        await asyncio.sleep(ROLLOUT_POLL_INTERVAL)


async def _wait_for_shutdown(client: Client, name: str, namespace: str) -> None:
    """Return once the Deployment is gone, or the time is up."""
    deadline = time.monotonic() + SHUTDOWN_TIMEOUT
    while time.monotonic() < deadline:
        if await client.get(Deployment, name, namespace=namespace) is None:
            return
        await asyncio.sleep(SHUTDOWN_POLL_INTERVAL)
