"""Diagnoses the controllers that should be acting on an object.

It answers two questions: which finalizer holds up a deletion, and whether the object's operator
is running and has seen its latest change.
"""

from datetime import UTC, datetime
from typing import NamedTuple

from kubewright.client.rest.endpoint import ALL_NAMESPACES
from kubewright.insight.why.causes import Cause, Severity
from kubewright.insight.why.reader import ClusterReader, is_custom_kind
from kubewright.manifests.options import Options
from kubewright.model.codec import Json
from kubewright.model.readiness import conditions_of, observed_generation, status_of
from kubewright.model.resource import Api
from kubewright.runtime.base import well_known

RESPONSE_TIMEOUT = 10
"""The seconds that an operator gets to respond to a change, before it is taken to be missing."""

_KUBEWRIGHT_FINALIZER_PREFIX = well_known.cleanup_finalizer("")
"""The name of each of kubewright's finalizers is this prefix and then the operator's name."""
_PVC_PROTECTION = "kubernetes.io/pvc-protection"
_GARBAGE_COLLECTOR_FINALIZERS = ("foregroundDeletion", "orphan")
_NAME_LABEL = "app.kubernetes.io/name"
_COMPONENT_LABEL = "app.kubernetes.io/component"


class MissingOperator(NamedTuple):
    """Why no operator is at work on an object."""

    cause: Cause
    unready_deployments: list[Json]
    """The Deployments that should be running the operator, if the problem lies with them."""


async def blocking_finalizer(reader: ClusterReader, obj: Json) -> Cause:
    """Explain why an object that is being deleted is still there."""
    for finalizer in obj["metadata"].get("finalizers", ()):
        if finalizer == _PVC_PROTECTION:
            pod = await _pod_using_pvc(reader, obj)
            if pod is not None:
                message = f"its deletion waits for Pod {pod}, which still uses it"
                hint = "Delete the pod, or what runs it."
                return Cause("StuckFinalizer", message, hint, Severity.ROOT)
        elif finalizer.startswith(_KUBEWRIGHT_FINALIZER_PREFIX):
            return _unfinished_cleanup(obj, finalizer)
        elif finalizer not in _GARBAGE_COLLECTOR_FINALIZERS:
            message = f"its deletion waits for the finalizer {finalizer}"
            hint = "Check the controller that added it. Removing it by hand skips its cleanup."
            return Cause("StuckFinalizer", message, hint, Severity.ROOT)
    return Cause("Terminating", "it is being deleted", severity=Severity.WAITING)


async def missing_operator(reader: ClusterReader, api: Api, obj: Json) -> MissingOperator | None:
    """Return the problem if an object needs an operator, and none is at work on it."""
    if not await _needs_operator(reader, api, obj):
        return None
    names = _operators_named_in(obj) or await _operators_with_permission(reader, api)
    deployments = await _deployments_of(reader, names)
    has_ready_pod = any(status_of(item).get("readyReplicas") for item in deployments)
    if deployments and not has_ready_pod and not await _has_leader(reader, names):
        return MissingOperator(_operator_is_down(deployments), deployments)

    if not _has_unobserved_change(obj):
        return None
    if _seconds_since(_last_edit_time(obj)) < RESPONSE_TIMEOUT:
        cause = Cause("NotSeenYet", "it has only just been changed", severity=Severity.WAITING)
    elif deployments or await _has_leader(reader, names):
        message = "its operator is running, but has not answered its latest change"
        hint = "See the operator's log, and check which namespaces and labels it watches."
        cause = Cause("NotWatched", message, hint, Severity.ROOT)
    else:
        message = "no operator is running for it: nothing has answered its latest change"
        hint = f"Start the operator of {api.name}, and check that it watches this namespace."
        cause = Cause("NoOperator", message, hint, Severity.ROOT)
    return MissingOperator(cause, [])


def _unfinished_cleanup(obj: Json, finalizer: str) -> Cause:
    message = f"its deletion waits for the cleanup behind the finalizer {finalizer}"
    for condition in conditions_of(obj):
        if condition.get("type") == "Ready" and condition.get("message"):
            message += f": {condition['message']}"
    hint = f'Fix that, or annotate it with {well_known.ABANDON}="true" to skip its cleanup.'
    return Cause("StuckFinalizer", message, hint, Severity.ROOT)


def _operator_is_down(deployments: list[Json]) -> Cause:
    message = "no operator is running for it"
    if not any(deployment["spec"].get("replicas") for deployment in deployments):
        message += ": its Deployment has 0 replicas"
    return Cause("NoOperator", message, "Start the operator.", Severity.ROOT)


async def _needs_operator(reader: ClusterReader, api: Api, obj: Json) -> bool:
    """Tell whether an operator is expected to finalize the object, or to write its status."""
    if obj["metadata"].get("deletionTimestamp") and _kubewright_finalizers(obj):
        return True
    return is_custom_kind(api) and await reader.has_status_subresource(api)


def _kubewright_finalizers(obj: Json) -> list[str]:
    finalizers = obj["metadata"].get("finalizers", ())
    return [name for name in finalizers if name.startswith(_KUBEWRIGHT_FINALIZER_PREFIX)]


def _operators_named_in(obj: Json) -> list[str]:
    """Return the operators that have put a finalizer on an object, or have written its status."""
    names = [
        finalizer.removeprefix(_KUBEWRIGHT_FINALIZER_PREFIX)
        for finalizer in _kubewright_finalizers(obj)
    ]
    for entry in obj["metadata"].get("managedFields", ()):
        if entry.get("subresource"):
            names.append(entry["manager"])
    return [name.partition(".")[0] for name in names]  # This drops suffixes such as ".children".


async def _operators_with_permission(reader: ClusterReader, api: Api) -> list[str]:
    """Return the installed operators whose RBAC rules cover this kind's status."""
    names = []
    for kind in ("ClusterRole", "Role"):
        roles = await reader.list_objects(
            "rbac.authorization.k8s.io", kind, ALL_NAMESPACES, labelSelector=_operator_selector()
        )
        for role in roles:
            if any(_covers_status(rule, api) for rule in role.get("rules") or ()):
                names.append(role["metadata"]["labels"].get(_NAME_LABEL, ""))
    return names


def _covers_status(rule: Json, api: Api) -> bool:
    if api.group not in rule.get("apiGroups", ()):
        return False
    return f"{api.plural}/status" in rule.get("resources", ())


async def _deployments_of(reader: ClusterReader, operator_names: list[str]) -> list[Json]:
    found = []
    for name in dict.fromkeys(operator_names):
        deployments = await reader.list_objects(
            "apps", "Deployment", ALL_NAMESPACES, labelSelector=_operator_selector()
        )
        found += [
            item for item in deployments if item["metadata"]["labels"].get(_NAME_LABEL) == name
        ]
    return found


def _operator_selector() -> str:
    """Return the label selector that matches what `kubewright deploy` creates for any operator."""
    # The component label is the same for every operator, so the name and namespace do not matter.
    labels = Options(name="any", namespace="any").labels
    return f"{_COMPONENT_LABEL}={labels[_COMPONENT_LABEL]}"


async def _has_leader(reader: ClusterReader, operator_names: list[str]) -> bool:
    """Tell whether a replica holds the operator's Lease. It may be running outside the cluster."""
    for name in operator_names:
        leases = await reader.list_objects(
            "coordination.k8s.io", "Lease", ALL_NAMESPACES, fieldSelector=f"metadata.name={name}"
        )
        if any(_is_held(lease) for lease in leases):
            return True
    return False


def _is_held(lease: Json) -> bool:
    spec = lease.get("spec", {})
    if not spec.get("holderIdentity") or not spec.get("renewTime"):
        return False
    return bool(_seconds_since(spec["renewTime"]) < spec.get("leaseDurationSeconds", 0))


def _has_unobserved_change(obj: Json) -> bool:
    """Tell whether the object's generation is newer than any that its status reports.

    A deletion raises the generation, as an edit does. Conditions count too, because a failed
    reconcile records the generation only there.
    """
    metadata = obj["metadata"]
    reported = [observed_generation(part) for part in (status_of(obj), *conditions_of(obj))]
    generations = [generation for generation in reported if generation is not None]
    if metadata.get("deletionTimestamp") and not (generations and _kubewright_finalizers(obj)):
        return False  # Other controllers need not report that they have seen a deletion.
    if not generations:
        return not status_of(obj)
    return bool(max(generations) < metadata["generation"])


def _last_edit_time(obj: Json) -> str:
    """Return when the object was last created, deleted or edited, apart from its status."""
    metadata = obj["metadata"]
    times: list[str] = [metadata["creationTimestamp"], metadata.get("deletionTimestamp", "")]
    for entry in metadata.get("managedFields", ()):
        if "subresource" not in entry:
            times.append(entry.get("time", ""))
    return max(times)


def _seconds_since(timestamp: str) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()


async def _pod_using_pvc(reader: ClusterReader, pvc: Json) -> str | None:
    metadata = pvc["metadata"]
    for pod in await reader.list_objects("", "Pod", metadata["namespace"]):
        for volume in pod["spec"].get("volumes", ()):
            if volume.get("persistentVolumeClaim", {}).get("claimName") == metadata["name"]:
                return str(pod["metadata"]["name"])
    return None
