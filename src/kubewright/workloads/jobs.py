"""A step that runs in a pod of its own, and so goes on while the operator is down."""

from kubewright.k8s.batch.v1 import Job
from kubewright.k8s.core.v1 import Pod
from kubewright.model.readiness import is_ready
from kubewright.runtime.base.exceptions import Failed, Wait
from kubewright.runtime.context.context import Context
from kubewright.workloads.pods import trouble


async def run_job(ctx: Context, job: Job, doing: str, failed: str) -> None:
    """Return once the Job of this name has completed. `doing` and `failed` are the reasons."""
    live = await ctx.ensure(job)
    if is_ready(live):
        return
    labels = job.spec.template.metadata.labels | {"batch.kubernetes.io/job-name": job.metadata.name}
    pods = await ctx.list(Pod, labels=labels)
    pods.sort(key=lambda pod: str(pod.metadata.creation_timestamp))
    running = not pods or pods[-1].status.phase == "Running"
    said = f"Job {job.metadata.name} {'is running' if running else trouble(pods[-1])}"
    for condition in live.status.conditions:
        if (condition.type, condition.status) == ("Failed", "True"):
            raise Failed(
                failed, f"Job {job.metadata.name}: {condition.message}" if running else said
            )
    raise Wait(doing, said)
