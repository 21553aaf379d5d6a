"""Answers an AdmissionReview by calling an author's defaulter or validator with typed objects."""

import base64
import inspect
import logging
from typing import Any

from kubewright.model.codec import Json, convert, encode
from kubewright.model.errors import DecodeError
from kubewright.model.wire.patch import json_patch
from kubewright.model.wire.redact import Redactor
from kubewright.runtime.base import exits, well_known
from kubewright.runtime.base.exceptions import Denied
from kubewright.runtime.base.result import result_of
from kubewright.runtime.base.threads import in_thread
from kubewright.runtime.operator import Webhook

log = logging.getLogger("kubewright.webhooks")


async def admit(hook: Webhook, request: Json) -> Json:
    """Return the response to one admission request."""
    new = request.get("object")
    old = request.get("oldObject")
    redact = Redactor()
    if hook.kind.__api__.kind == "Secret":
        redact.learn(new or {})
        redact.learn(old or {})
    try:
        if new and old and _reviewed_part(new) == _reviewed_part(old):
            return {"allowed": True}
        if hook.action == "mutate":
            return await _default(hook, request["object"])
        warnings = await _validate(hook, new, old)
        return {"allowed": True, "warnings": [redact(warning) for warning in warnings]}
    except Denied as denial:
        status = {"code": 403, "reason": "Forbidden", "message": redact(str(denial))}
    except (Exception, SystemExit) as error:
        failure = result_of(error)
        log.error("%s failed: %s", hook.path, redact(failure.trace or failure.message))
        status = {"code": 500, "message": redact(f"the webhook failed: {failure.message}")}
    return {"allowed": False, "status": status}


def _reviewed_part(obj: Json) -> Json:
    """Return an object without the metadata that changes while it is being deleted.

    An update that changes nothing else is allowed at once, so no validator can block a deletion.
    """
    ignored = ("finalizers", "ownerReferences", "managedFields", "generation", "resourceVersion")
    metadata = {key: value for key, value in obj["metadata"].items() if key not in ignored}
    given = (metadata.get("annotations") or {}).items()
    annotations = {
        key: value for key, value in given if key not in (well_known.ABANDON, well_known.CASCADE)
    }
    return obj | {"metadata": metadata | {"annotations": annotations}}


async def _default(hook: Webhook, data: Json) -> Json:
    try:
        obj = convert(data, hook.kind)
    except DecodeError:
        return {"allowed": True}  # the schema is checked next, and its errors are the clearer
    before = obj.to_dict()
    await _call(hook, obj)
    if not (patch := list(json_patch(before, obj.to_dict()))):
        return {"allowed": True}
    encoded = base64.b64encode(encode(patch)).decode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": encoded}


async def _validate(hook: Webhook, new: Json | None, old: Json | None) -> list[str]:
    try:
        previous = convert(old, hook.kind) if old else None
    except DecodeError:  # It must stay possible to fix or delete it.
        if new is None:
            return []
        previous = None
    try:
        obj = convert(new, hook.kind) if new else previous
    except DecodeError as error:
        raise Denied(f"not a valid {hook.kind.__api__.kind}: {error}") from None
    warnings = await _call(hook, obj, previous)
    return [warnings] if isinstance(warnings, str) else list(warnings or ())


async def _call(hook: Webhook, *arguments: Any) -> Any:
    exits.in_author_code.set(True)
    if inspect.iscoroutinefunction(hook.function):
        return await hook.function(*arguments)
    return await in_thread(hook.function, *arguments)
