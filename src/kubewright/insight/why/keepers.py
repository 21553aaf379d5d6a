"""Whoever should be acting on an object: is its operator running, and who holds up its deletion."""

from datetime import UTC, datetime

from kubewright.client.rest.endpoint import ALL_NAMESPACES
from kubewright.insight.why.causes import Cause, Weight
from kubewright.insight.why.survey import Survey
from kubewright.manifests.options import Json, Options
from kubewright.model.readiness import conditions_of, observed_generation, status_of
from kubewright.model.resource import Api
from kubewright.runtime.base import well_known

PATIENCE = 10
"""Seconds for which a change may go unanswered before that means something."""

_OURS = well_known.cleanup_finalizer("")


async def holder(survey: Survey, obj: Json) -> Cause:
    """Why an object that is being deleted is still there."""
    metadata = obj["metadata"]
    finalizers = metadata.get("finalizers", [])
    for finalizer in finalizers:
        if finalizer == "kubernetes.io/pvc-protection" and (pods := await _users(survey, obj)):
            message = f"its deletion waits for Pod {pods[0]}, which still uses it"
            return Cause("StuckFinalizer", message, "Delete the pod, or what runs it.", Weight.ROOT)
        if finalizer.startswith(_OURS):
            failing = (c for c in conditions_of(obj) if c.get("type") == "Ready")
            said = "".join(f": {c['message']}" for c in failing if c.get("message"))
            mend = f'Mend that; or annotate it {well_known.ABANDON}="true" to skip its cleanup.'
            message = f"its deletion waits for the cleanup behind the finalizer {finalizer}{said}"
            return Cause("StuckFinalizer", message, mend, Weight.ROOT)
        if finalizer not in ("foregroundDeletion", "orphan", "kubernetes.io/pvc-protection"):
            mend = "Check the controller that added it. Removing it by hand skips its cleanup."
            message = f"its deletion waits for the finalizer {finalizer}"
            return Cause("StuckFinalizer", message, mend, Weight.ROOT)
    return Cause("Terminating", "it is being deleted", weight=Weight.WAITING)


async def absence(survey: Survey, api: Api, obj: Json) -> tuple[Cause | None, list[Json]]:
    """A cause if no operator is at work on the object, and the Deployments that should run one."""
    custom = "." in api.group and not api.group.endswith(".k8s.io")
    metadata = obj["metadata"]
    ours = [f.removeprefix(_OURS) for f in metadata.get("finalizers", ()) if f.startswith(_OURS)]
    deleting = ours and metadata.get("deletionTimestamp")
    if not deleting and not (custom and await survey.has_status(api)):
        return None, []
    writers = [m["manager"] for m in metadata.get("managedFields", ()) if m.get("subresource")]
    names = [name.partition(".")[0] for name in (*ours, *writers)] or await _entitled(survey, api)
    deployments = [
        deployment
        for name in dict.fromkeys(names)
        for deployment in await _operators(survey)
        if deployment["metadata"]["labels"].get("app.kubernetes.io/name") == name
    ]
    down = bool(deployments) and not any(status_of(d).get("readyReplicas") for d in deployments)
    if down and not await _leads(survey, names):
        stopped = not any(deployment["spec"].get("replicas") for deployment in deployments)
        message = f"no operator is running for it{': its Deployment has 0 replicas' * stopped}"
        return Cause("NoOperator", message, "Start the operator.", Weight.ROOT), deployments
    if not _is_unanswered(obj):
        return None, []
    if _age(_last_edit(obj)) < PATIENCE:
        return Cause("NotSeenYet", "it has only just been changed", weight=Weight.WAITING), []
    if deployments or await _leads(survey, names):
        message = "its operator is running, but has not answered its latest change"
        mend = "See the operator's log, and check which namespaces and labels it watches."
        return Cause("NotWatched", message, mend, Weight.ROOT), []
    message = "no operator is running for it: nothing has answered its latest change"
    mend = f"Start the operator of {api.name}, and check that it watches this namespace."
    return Cause("NoOperator", message, mend, Weight.ROOT), []


def _is_unanswered(obj: Json) -> bool:
    """A deletion raises the generation, like any edit. A failed pass shows in a condition."""
    seen = [observed_generation(part) for part in (status_of(obj), *conditions_of(obj))]
    numbers = [number for number in seen if number is not None]
    if obj["metadata"].get("deletionTimestamp"):
        held = any(name.startswith(_OURS) for name in obj["metadata"].get("finalizers", ()))
        if not held or not numbers:
            return False
    return max(numbers) < obj["metadata"]["generation"] if numbers else not status_of(obj)


def _last_edit(obj: Json) -> str:
    metadata = obj["metadata"]
    edits = [m.get("time", "") for m in metadata.get("managedFields", ()) if "subresource" not in m]
    return str(max(metadata["creationTimestamp"], metadata.get("deletionTimestamp", ""), *edits))


def _age(moment: str) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds()


async def _operators(survey: Survey) -> list[Json]:
    key = "app.kubernetes.io/component"
    selector = f"{key}={Options(name='any', namespace='any').labels[key]}"
    return await survey.objects("apps", "Deployment", ALL_NAMESPACES, labelSelector=selector)


async def _entitled(survey: Survey, api: Api) -> list[str]:
    """The installed operators that may write this kind's status."""
    rbac, selector = "rbac.authorization.k8s.io", "app.kubernetes.io/component=operator"
    return [
        role["metadata"]["labels"].get("app.kubernetes.io/name", "")
        for kind in ("ClusterRole", "Role")
        for role in await survey.objects(rbac, kind, ALL_NAMESPACES, labelSelector=selector)
        for rule in role.get("rules") or ()
        if api.group in rule.get("apiGroups", ())
        and f"{api.plural}/status" in rule.get("resources", ())
    ]


async def _leads(survey: Survey, names: list[str]) -> bool:
    """Whether a copy holds the Lease, which it may do from outside the cluster."""
    for name in names:
        query = {"fieldSelector": f"metadata.name={name}"}
        for lease in await survey.objects("coordination.k8s.io", "Lease", ALL_NAMESPACES, **query):
            spec = lease.get("spec", {})
            held = spec.get("holderIdentity") and spec.get("renewTime")
            if held and _age(spec["renewTime"]) < spec.get("leaseDurationSeconds", 0):
                return True
    return False


async def _users(survey: Survey, claim: Json) -> list[str]:
    wanted = claim["metadata"]["name"]
    return [
        pod["metadata"]["name"]
        for pod in await survey.objects("", "Pod", claim["metadata"]["namespace"])
        for volume in pod["spec"].get("volumes", ())
        if volume.get("persistentVolumeClaim", {}).get("claimName") == wanted
    ]
