"""Which class serves a resource, and which thing out there is its own."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import kubewright as kw
from kubewright import workloads
from kubewright.operators.services import backends, detection
from kubewright.operators.services.backends import Backend
from kubewright.operators.services.backends.protocols import TAG, Id
from kubewright.operators.services.class_kinds import ClassSpec, ServiceClass
from kubewright.operators.services.kinds import Service

READS: list[Any] = [kw.Watch(ServiceClass, changes=lambda it: it.spec), detection.NODES]
_GOING = "MissingServiceClass", "it is being deleted"


@dataclass
class Place:
    service_class: ServiceClass
    backend: Backend
    location: str
    id: Id

    @property
    def spec(self) -> ClassSpec:
        return self.service_class.spec

    async def secrets(self, ctx: kw.Context) -> dict[str, str]:
        return await secrets_of(self.spec, self.backend, ctx)

    def check_allowed(self, obj: Service) -> None:
        _check_allowed(obj, self.service_class)

    def skipped(self, ctx: kw.Context, options: Collection[str]) -> set[str]:
        """Those of the options that the backend lacks, if the class lets them be skipped."""
        lacking = set(options) & set(self.backend.lacks)
        said = f"{self.backend.name} has no {', '.join(sorted(lacking))}" if lacking else ""
        ctx.condition("Supported", not lacking, "Lacking" if lacking else "AllOptions", said)
        if lacking and self.spec.unsupported == "Refuse":
            raise kw.Failed("Unsupported", said)
        return lacking


async def secrets_of(spec: ClassSpec, backend: Backend, ctx: kw.Context) -> dict[str, str]:
    """The value of each reference in the backend's part of the class, by its field."""
    part = getattr(spec, backend.part)
    values = {field: getattr(part, field) for field in backend.secrets}
    return {
        field: await ctx.secret(ref, namespace=spec.namespace)
        for field, ref in values.items()
        if ref
    }


def allows(spec: ClassSpec, obj: Service) -> bool:
    return any(grant.admits(obj.metadata.namespace) for grant in spec.allow)


async def locate(obj: Service, ctx: kw.Context) -> Place:
    name = obj.spec.class_name or obj.status.class_name
    chosen = await ctx.need(ServiceClass, name) if name else await _default(obj, ctx)
    admit(obj, chosen)
    if not (backend := backends.serving(obj.kind, chosen.spec)):
        raise kw.Failed("NotOffered", f"ServiceClass {chosen.metadata.name} offers no {obj.kind}")
    return place_in(obj, chosen, backend, backend.location(chosen.spec))


def admit(obj: Service, chosen: ServiceClass) -> None:
    """A namespace that has lost a class can still close, rotate and delete what it has there."""
    has_some = obj.status.provisioned or obj.metadata.deletion_timestamp
    if not (has_some and obj.status.class_name == chosen.metadata.name):
        _check_allowed(obj, chosen)


def _check_allowed(obj: Service, chosen: ServiceClass) -> None:
    if not allows(chosen.spec, obj):
        said = f"ServiceClass {chosen.metadata.name} is not for {obj.metadata.namespace}"
        raise kw.Failed("NotAllowed", said)


def place_in(obj: Service, chosen: ServiceClass, backend: Backend, location: str) -> Place:
    status, metadata = obj.status, obj.metadata
    owner = f"{chosen.spec.installation}/{obj.kind}/{metadata.namespace}/{metadata.name}"
    mark = hashlib.sha256(owner.encode()).hexdigest()[:32]
    if status.name and (status.backend, status.location) != (backend.name, location):
        now, then = f"{backend.name} {location}", f"{status.backend} {status.location}"
        said = f"it is in {then.strip()}, and {chosen.metadata.name} leads to {now.strip()}"
        raise kw.Failed("WouldMove", said)
    if status.name and status.mark != mark:
        raise kw.Failed("WouldMove", f"{chosen.metadata.name} is of another installation")
    stem = re.sub("[^a-z0-9]+", "-", f"{metadata.namespace}-{metadata.name}")
    name = status.name or _existing(obj) or backend.spell(stem, mark[:12])
    return Place(chosen, backend, location, Id(name, mark))


def is_ours(obj: Service, place: Place, mark: str) -> bool:
    """Where the tag is a call of its own, a crash can leave what we made without one."""
    status = obj.status
    is_half_made = status.name and not (status.provisioned or mark or _existing(obj))
    return mark == place.id.mark or bool(is_half_made and place.backend.tags_later)


async def claim(obj: Service, ctx: kw.Context, place: Place, mark: str | None) -> None:
    """Return if it is ours or may be made. `mark` is that of what exists under its name."""
    status, name = obj.status, place.id.name
    if mark is None and status.provisioned:
        said = f"{name} is gone. Restore it; or, for an empty one, delete this and apply it again"
        raise kw.Failed("Vanished", said)
    if mark is None and _existing(obj):
        raise kw.Failed("UnknownName", f"{name} does not exist in {place.backend.name}")
    if mark is not None and not is_ours(obj, place, mark):
        said = f"{name} is not ours. An admin can hand it over with the tag {TAG}={place.id.mark}"
        raise kw.Failed("Conflict", said)
    status.class_name = place.service_class.metadata.name
    if not status.name:
        await _pin(obj, ctx, place)


async def _pin(obj: Service, ctx: kw.Context, place: Place) -> None:
    """We store, then look at the class; it is deleted, then looks at us. One sees the other."""
    status = obj.status
    try:
        ctx.require(not place.service_class.metadata.deletion_timestamp, *_GOING)
        status.backend, status.location = place.backend.name, place.location
        status.name, status.mark = place.id
        await ctx.checkpoint()
        latest = await ctx.need(ServiceClass, status.class_name, fresh=True)
        ctx.require(not latest.metadata.deletion_timestamp, *_GOING)
    except BaseException:  # nothing has been made
        status.class_name = status.backend = status.location = status.name = status.mark = ""
        raise


def is_to_be_deleted(obj: Service) -> bool:
    return obj.spec.deletion_policy == "Delete"


def _existing(obj: Service) -> str | None:
    return adopt.name if (adopt := getattr(obj.spec, "adopt", None)) else None


async def _default(obj: Service, ctx: kw.Context) -> ServiceClass:
    offering = [it for it in await ctx.list(ServiceClass) if backends.serving(obj.kind, it.spec)]
    found, context = [it for it in offering if it.spec.default], f" for a {obj.kind}"
    if not found:
        provider = await detection.detect(ctx)
        found = [it for it in offering if provider in it.spec.default_for]
        context += f" where the provider is {provider}"
    allowed = [it for it in found if allows(it.spec, obj)]
    return workloads.the_default(ServiceClass, allowed or found[:1], context)
