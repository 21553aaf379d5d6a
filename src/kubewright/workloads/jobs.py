"""Running a step as a Job, so that it goes on while the operator is down."""

from kubewright.k8s.batch.v1 import Job
from kubewright.k8s.core.v1 import Pod
from kubewright.model.readiness import is_ready
from kubewright.runtime.base.exceptions import Failed, Wait
from kubewright.runtime.context.context import Context
from kubewright.workloads.pods import trouble


async def run_job(ctx: Context, job: Job, doing: str, failed: str) -> None:
    """Create a Job unless one of its name exists, and return once it has completed.

    Until then the parent waits with the reason `doing`. If the Job fails, the parent fails with the
    reason `failed`.
    """
    live = await ctx.ensure(job)
    if is_ready(live):
        return
    name = job.metadata.name
    problem = await _pod_problem(ctx, job)
    for condition in live.status.conditions:
        if condition.type == "Failed" and condition.status == "True":
            raise Failed(failed, problem or f"Job {name}: {condition.message}")
    raise Wait(doing, problem or f"Job {name} is running")


async def _pod_problem(ctx: Context, job: Job) -> str:
    """Say why the Job's newest pod is not running, or return "" if it is or there is none."""
    name = job.metadata.name
    labels = job.spec.template.metadata.labels | {"batch.kubernetes.io/job-name": name}
    pods = await ctx.list(Pod, labels=labels)
    pods.sort(key=lambda pod: str(pod.metadata.creation_timestamp))
    if not pods or pods[-1].status.phase == "Running":
        return ""
    return f"Job {name} {trouble(pods[-1])}"
