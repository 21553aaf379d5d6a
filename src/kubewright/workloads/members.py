"""A StatefulSet whose pods the operator replaces itself, one at a time."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from kubewright.client.errors import AlreadyExists, Forbidden, Invalid
from kubewright.k8s.apps.v1 import StatefulSet
from kubewright.k8s.core.v1 import PersistentVolumeClaim, Pod
from kubewright.model.readiness import is_ready
from kubewright.runtime.base.exceptions import Failed, Wait
from kubewright.runtime.context.context import Context, dry_run_create
from kubewright.workloads.pods import digest, trouble
from kubewright.workloads.volumes import requested

TEMPLATE = "kubewright.dev/template"
"""Annotation on a member's pod: a hash of the template that it was made from."""


@dataclass
class Member:
    """One place in a StatefulSet."""

    name: str
    pod: Pod | None = None
    claims: list[PersistentVolumeClaim] = field(default_factory=list)
    outdated: bool = False
    """Its pod is from an earlier template. Set it to have `roll` replace the pod in any case."""
    fault: str = ""
    """Set it for one that does not work although its pod is ready: "has not joined"."""

    @property
    def ready(self) -> bool:
        return is_ready(self.pod) and not self.fault

    @property
    def trouble(self) -> str:
        if self.pod is None:
            return f"{self.name} has no pod yet"
        return f"{self.name} {self.fault if is_ready(self.pod) else trouble(self.pod)}"


async def members_of(ctx: Context, live: StatefulSet | None) -> list[Member]:
    """Its members in order, as they are now."""
    if live is None:
        return []
    labels, wanted = live.spec.selector.match_labels, live.spec.template.metadata.annotations
    pods = {pod.metadata.name: pod for pod in await ctx.list(Pod, labels=labels)}
    claims = {c.metadata.name: c for c in await ctx.list(PersistentVolumeClaim, labels=labels)}
    # Until its controller has seen the template, a deleted pod would come back as it was.
    seen = live.status.observed_generation == live.metadata.generation
    members = []
    for name in (f"{live.metadata.name}-{n}" for n in range(live.spec.replicas or 0)):
        names = [f"{claim.metadata.name}-{name}" for claim in live.spec.volume_claim_templates]
        member = Member(name, pods.get(name), [claims[n] for n in names if n in claims])
        if member.pod and not member.pod.metadata.deletion_timestamp:
            member.outdated = member.pod.metadata.annotations.get(TEMPLATE) != wanted.get(TEMPLATE)
            if member.outdated and not seen:
                raise Wait("Updating", f"StatefulSet {live.metadata.name} has just changed")
        members.append(member)
    return members


async def apply_members(ctx: Context, wanted: StatefulSet) -> list[Member]:
    """Apply a StatefulSet whose pods all start at once, and are replaced only by `roll`."""
    spec, labels = wanted.spec, wanted.spec.selector.match_labels
    spec.pod_management_policy, spec.update_strategy.type = "Parallel", "OnDelete"
    spec.template.metadata.annotations.pop(TEMPLATE, None)
    digested = spec.template.metadata.annotations[TEMPLATE] = digest(spec.template)
    claims = {c.metadata.name: c for c in await ctx.list(PersistentVolumeClaim, labels=labels)}
    for template in spec.volume_claim_templates:
        prefix = f"{template.metadata.name}-{wanted.metadata.name}-"
        for name in (f"{prefix}{n}" for n in range(spec.replicas or 0)):
            if name in claims:  # a new member needs as much room as the others have
                size = max(requested(template), requested(claims[name]))
                template.spec.resources.requests["storage"] = size
                continue
            other = await ctx.get(PersistentVolumeClaim, name)
            if other and not other.metadata.labels.items() >= labels.items():
                raise Failed("Conflict", f"the claim {name} exists, and is not ours")
    live = await ctx.get(StatefulSet, wanted.metadata.name)
    if not live or live.spec.template.metadata.annotations.get(TEMPLATE) != digested:
        await _try_out(ctx, wanted)
    return await members_of(ctx, await ctx.apply(wanted, recreate="Orphan"))


async def _try_out(ctx: Context, wanted: StatefulSet) -> None:
    """The server takes a StatefulSet whose pods it would refuse. One deleted would stay gone."""
    pod = wanted.spec.template.to_dict()
    claims = [claim.metadata.name for claim in wanted.spec.volume_claim_templates]
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
    pod["spec"]["volumes"] = [*pod["spec"].get("volumes", ()), *volumes]
    pod["metadata"]["name"] = f"{wanted.metadata.name}-trial"
    try:
        await dry_run_create(ctx, Pod, wanted.metadata.namespace, pod)
    except (AlreadyExists, Forbidden, Invalid) as error:
        # A full quota says nothing of a pod that takes another's place.
        if isinstance(error, Invalid) or re.search("PodSecurity|PriorityClass", str(error)):
            raise Failed("InvalidPod", str(error)) from None


async def roll(
    ctx: Context, members: Sequence[Member], prepare: Callable[[Member], Awaitable[None]]
) -> None:
    """Return once all are ready and up to date. Until then, take one step and wait.

    The first outdated member is replaced when all are ready and `prepare` has returned for it. One
    that is down is replaced at once, since the change may be its cure.
    """
    outdated = [member for member in members if member.outdated]
    down = [member for member in outdated if not member.ready]
    if not down:
        for member in members:
            ctx.require(member.ready, "MemberNotReady", member.trouble)
        if not outdated:
            return
        await prepare(outdated[0])
    for member in down or outdated[:1]:
        assert member.pod
        await ctx.delete(member.pod)
    raise Wait("Updating", f"replacing {(down or outdated)[0].name}")
