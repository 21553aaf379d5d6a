"""What most pods need, and why one does not run."""

import hashlib

import msgspec

from kubewright.k8s.core.v1 import (
    Affinity,
    Capabilities,
    EnvVar,
    EnvVarSource,
    Pod,
    PodSpec,
    ResourceRequirements,
    SeccompProfile,
    SecretKeySelector,
    SecurityContext,
    Toleration,
    TopologySpreadConstraint,
)
from kubewright.k8s.meta.v1 import LabelSelector
from kubewright.k8s.policy.v1 import PodDisruptionBudget, PodDisruptionBudgetSpec
from kubewright.model.base import UNSET, Model, field
from kubewright.model.codec import encode
from kubewright.model.meta import ObjectMeta
from kubewright.model.scalars import Quantity


def restricted(user: int = 65532, *, read_only: bool = True) -> SecurityContext:
    """Passes the `restricted` Pod Security level."""
    return SecurityContext(
        run_as_non_root=True,
        run_as_user=user,
        allow_privilege_escalation=False,
        read_only_root_filesystem=read_only,
        capabilities=Capabilities(drop=["ALL"]),
        seccomp_profile=SeccompProfile(type="RuntimeDefault"),
    )


def sized(wanted: ResourceRequirements | None, cpu: str, memory: str) -> ResourceRequirements:
    """What the user gave, or else these requests and no limits."""
    modest = {"cpu": Quantity(cpu), "memory": Quantity(memory)}
    return wanted or ResourceRequirements(requests=modest)


def from_secret(variable: str, secret: str, key: str) -> EnvVar:
    """An environment variable with the value of a Secret's key."""
    source = EnvVarSource(secret_key_ref=SecretKeySelector(name=secret, key=key))
    return EnvVar(name=variable, value_from=source)


def digest(*values: object) -> str:
    """A short hash that is safe to store: the result for given values never changes.

    In a pod template's annotations, it makes a change of files replace pods.
    """
    plain = msgspec.json.decode(encode(values))
    return hashlib.sha256(msgspec.json.encode(plain, order="sorted")).hexdigest()[:16]


def budget(name: str, labels: dict[str, str]) -> PodDisruptionBudget:
    """A drain takes these pods one at a time, and is not held up by one that is down."""
    return PodDisruptionBudget(
        metadata=ObjectMeta(name=name),
        spec=PodDisruptionBudgetSpec(
            max_unavailable=1,
            selector=LabelSelector(match_labels=labels),
            unhealthy_pod_eviction_policy="AlwaysAllow",
        ),
    )


class Placement(Model):
    """Where the pods run."""

    node_selector: dict[str, str] = field(default_factory=dict)
    """Of each pod."""
    tolerations: list[Toleration] = field(default_factory=list)
    """Of each pod."""
    affinity: Affinity = field(default_factory=Affinity)
    """Of each pod."""
    priority_class_name: str = ""
    """Of each pod."""
    topology_spread_constraints: list[TopologySpreadConstraint] = field(default_factory=list)
    """They replace the operator's own. One with no selector counts these pods."""

    def place(self, pod: PodSpec, peers: dict[str, str] | None = None) -> None:
        """Set these fields of `pod`. With `peers`, spread the pods that have those labels.

        By default they prefer different nodes and zones.
        """
        pod.node_selector = self.node_selector or UNSET
        pod.tolerations = self.tolerations or UNSET
        pod.affinity = self.affinity or UNSET
        pod.priority_class_name = self.priority_class_name or UNSET
        if peers:
            rules = self.topology_spread_constraints or [
                TopologySpreadConstraint(
                    max_skew=1, topology_key=key, when_unsatisfiable="ScheduleAnyway"
                )
                for key in ("kubernetes.io/hostname", "topology.kubernetes.io/zone")
            ]
            for rule in rules:
                rule.label_selector = rule.label_selector or LabelSelector(match_labels=peers)
            pod.topology_spread_constraints = rules


def trouble(pod: Pod) -> str:
    """Why a pod is not ready, in Kubernetes' own words."""
    if pod.metadata.deletion_timestamp:
        return "is being deleted"
    for condition in pod.status.conditions:
        if (condition.type, condition.status) == ("PodScheduled", "False"):
            return f"cannot be scheduled: {condition.message}"
    for status in (*pod.status.init_container_statuses, *pod.status.container_statuses):
        ended, waiting = (
            status.state.terminated or status.last_state.terminated,
            status.state.waiting,
        )
        if ended.exit_code and not status.ready:
            lines = [line for line in ended.message.splitlines() if not line.startswith("\t")]
            words = " ".join(" ".join(lines).split())[-400:]  # without a JVM's stack frames
            return f"ended with {ended.reason}: {words}".rstrip(": ")
        if waiting.reason not in ("", "ContainerCreating", "PodInitializing"):
            return f"is held up by {waiting.reason}: {waiting.message}".rstrip(": ")
    return "is starting"
