"""Changes to objects that the pass does not own: read, edit, and send the difference."""

from collections.abc import Callable
from typing import Any, TypeVar

from kubewright.client.endpoint import JSON_PATCH
from kubewright.client.errors import Conflict, Invalid, NotFound
from kubewright.model.codec import encode
from kubewright.model.patch import json_patch
from kubewright.model.resource import Resource
from kubewright.runtime import reads
from kubewright.runtime.cache import KindCache
from kubewright.runtime.declarations import same_kind
from kubewright.runtime.entry import Entry
from kubewright.runtime.verdicts import Stale
from kubewright.runtime.work import Work

R = TypeVar("R", bound=Resource)
Operations = list[dict[str, Any]]

ATTEMPTS = 8


async def guarded(
    work: Work,
    cache: KindCache,
    entry: Entry,
    operations: Callable[[Entry], Operations],
    subresource: str = "",
    attempts: int = ATTEMPTS,
) -> Entry:
    """Patch exactly this version of an object. If it has moved on, read it and work out another.

    Raises `Stale` if it is gone, has been replaced, or keeps changing.
    """
    for _ in range(attempts):
        if not (steps := operations(entry)):
            return entry
        guard = {"op": "replace", "path": "/metadata/resourceVersion", "value": str(entry.version)}
        try:
            written = await work.write(
                cache,
                "PATCH",
                entry.key,
                subresource,
                body=[guard, *steps],
                content_type=JSON_PATCH,
            )
        except (Conflict, Invalid, NotFound) as error:  # a stale patch may not even fit
            latest = await cache.fetch(entry.key)
            if latest is None or latest.uid != entry.uid:
                break
            if latest.version == entry.version:
                missing = isinstance(error, NotFound)
                raise cache.endpoint.not_served(subresource) if missing else error from None
            entry = latest
        else:
            if (entry.uid, entry.version) == (work.uid, work.entry.version):
                work.entry = written
            return written
    raise Stale


async def patch(work: Work, obj: R, edit: Callable[[R], object], subresource: str) -> R:
    kind: type[R] = obj.__declared__
    reconciler = work.reconciler
    ours = same_kind(kind, reconciler.kind) and not reconciler.api.external
    implied = not subresource and (ours or reconciler.is_owned(kind))
    if not implied and not reconciler.allows(kind, "patch", subresource):
        option = f', subresource="{subresource}"' if subresource else ""
        mend = f'may=[kw.Access({kind.__name__}, "patch"{option})]'
        raise reconciler.undeclared("patch", kind, mend)
    cache = work.runtime.cache(kind)
    key = work.key_for(cache, obj.metadata.namespace, obj.metadata.name)
    entry = await reads.known(work, cache, key, obj)
    if entry is None:
        raise NotFound(f'{cache.api.name} "{key[1]}" not found', 404, "NotFound")
    if obj.metadata.uid not in ("", entry.uid):
        raise Stale

    content: int | None = None

    def operations(entry: Entry) -> Operations:
        nonlocal content
        copy = work.typed(entry, kind)
        before = copy.to_dict()
        edit(copy)
        after = copy.to_dict()
        if cache.endpoint.holds_secrets:
            work.redact.learn(after)
        steps = list(json_patch(before, after))
        content = hash((work.generation, encode(steps))) if steps else None
        if steps:
            work.check_fight(cache, key, "patch", content, entry.rival)
        return steps

    written = await guarded(work, cache, entry, operations, subresource)
    if content is not None:
        work.record_write(cache, key, "patch", content)
    work.again |= written.uid == work.uid and written.generation != work.generation
    return work.typed(written, kind)
