"""The Jobs that check a new image and that restore a backup. Both run `agent/member.py`."""

import json

from kubewright import workloads
from kubewright.k8s.batch.v1 import Job
from kubewright.k8s.core.v1 import Container
from kubewright.operators.postgres import names
from kubewright.operators.postgres.identity import ClusterIdentity, Restore, approved_image
from kubewright.operators.postgres.kinds import PostgresCluster
from kubewright.operators.postgres.specs import pods
from kubewright.workloads import naming


def image_check_job(cluster: PostgresCluster, major_version: int) -> Job:
    """Return a Job that succeeds only if `spec.image` can run data of this major version."""
    image = cluster.spec.image
    container = pods.container("check", image, [*pods.MEMBER_SCRIPT, "check", str(major_version)])
    container.resources = workloads.sized(None, cpu="10m", memory="32Mi")
    return _job(cluster, container, retries=0, unique_by=image)


def restore_job(
    cluster: PostgresCluster, identity: ClusterIdentity, restore: Restore, pvc_name: str
) -> Job:
    """Return a Job that restores a backup onto one PVC, and replays WAL up to the target."""
    image = approved_image(cluster, identity)
    # These are the suffixes of the Services of the cluster's own backup repository, and of the one
    # that `spec.restoreFrom` names.
    repository = "repository" if restore.is_in_place else "source"
    instructions = restore.plan.to_dict()
    instructions["epoch"] = restore.epoch
    instructions["host"] = naming.host(cluster, repository)
    command = [*pods.MEMBER_SCRIPT, "restore", json.dumps(instructions)]
    container = pods.container("restore", image, command)
    container.resources = workloads.sized(cluster.spec.resources, cpu="100m", memory="256Mi")
    job = _job(cluster, container, retries=1, unique_by=(restore.name, image))
    pods.mount_pvc(job.spec.template.spec, pvc_name, names.VOLUME)
    return job


def _job(cluster: PostgresCluster, container: Container, retries: int, unique_by: object) -> Job:
    """Return a Job whose name has a hash of `unique_by`, so that it runs once for each value."""
    suffix = f"{container.name}-{workloads.digest(unique_by)[:8]}"
    template = pods.pod_template(cluster, container.name, [container], pods.member_files(cluster))
    template.spec.restart_policy = "Never"
    job = Job(metadata=naming.metadata(cluster, suffix))
    job.spec.template = template
    job.spec.backoff_limit = retries
    job.spec.pod_replacement_policy = "Failed"  # Two pods must never write to one volume.
    return job
