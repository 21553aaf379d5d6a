"""The part of a cluster's state that two runs of a sound operator must agree on."""

import base64
import re
import time
from collections.abc import Collection, Mapping
from fnmatch import fnmatch
from typing import Any

from kubewright.runtime.base import well_known
from kubewright.testing.verifier.harness.cluster import MADE_BY, TOUCHED
from kubewright.testing.verifier.harness.samples import Ident, kind_of
from kubewright.testing.verifier.protocol import Json

_MADE = {kind for made in MADE_BY.values() for _, kind in made} | {"Endpoints", "EndpointSlice"}
_NOT_COMPARED = re.compile(
    rf"{well_known.APPLIED}|{well_known.OWNER_UID}|{well_known.OBJECT}"
    rf"|{well_known.CASCADE}|{TOUCHED}"
    r"|(deployment|pv|volume|volume.beta)\.kubernetes\.io/.*"
)
_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIME = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)?"
    r"|([A-Z][a-z]{2},? )?(\d\d? [A-Z][a-z]{2} \d{4} |[A-Z][a-z]{2} +\d\d? )\d\d:\d\d:\d\d"
    r"|(?<!\d)20\d\d[01]\d[0-3]\d[-_Tt]?[0-2]\d[0-5]\d(\d\d)?(?!\d)"
)
_EPOCH = re.compile(r"(?<![\w.])(\d{10})(\d{3}|\d{6}|\d{9}|\.\d+)?(?!\w)")


def is_derived(ident: Ident, obj: Json, samples: Collection[Ident]) -> bool:
    """Made by Kubernetes from something else, which is compared in its place."""
    ours = well_known.OPERATOR in obj["metadata"].get("labels", {})
    return ident.kind in _MADE and ident not in samples and not ours


def is_retained(obj: Json) -> bool:
    return bool(obj["metadata"].get("annotations", {}).get(well_known.RETAIN) == "true")


def snapshot(objects: Mapping[Ident, Json], outside: Json, uids: Mapping[str, str]) -> Json:
    """By kind and then by name. `uids` gives the kind of each object that the run has seen."""
    state: Json = {}
    for ident, obj in objects.items():
        state.setdefault(ident.kind, {})[ident.key] = _essence(obj)
    plain: Json = _steady(state | {"outside": outside}, uids)
    return plain


def _essence(obj: Json) -> Json:
    metadata = obj["metadata"]
    kept: Json = {"name": metadata["name"], "deleting": "deletionTimestamp" in metadata}
    for part in ("labels", "annotations"):
        kept[part] = {k: v for k, v in metadata.get(part, {}).items() if not _NOT_COMPARED.match(k)}
    lasting = well_known.children_finalizer("*")  # the runtime leaves it on once it was needed
    kept["finalizers"] = {
        f: True for f in metadata.get("finalizers", ()) if not fnmatch(f, lasting)
    }
    kept["owners"] = sorted(f"{o['kind']} {o['name']}" for o in metadata.get("ownerReferences", ()))
    rest = {k: v for k, v in obj.items() if k not in ("apiVersion", "kind", "metadata", "status")}
    if kind_of(obj) == ("", "Secret"):
        rest["data"] = {key: text_of(value) for key, value in obj.get("data", {}).items()}
    if kind_of(obj) not in MADE_BY and obj["kind"] not in (*_MADE, "PodDisruptionBudget"):
        rest["status"] = _status(obj.get("status") or {})
    return {"metadata": kept, **rest}


def text_of(encoded: str) -> str:
    return base64.b64decode(encoded).decode(errors="backslashreplace")


def _status(status: Any) -> Any:
    if isinstance(status, list):
        return list(map(_status, status))
    if not isinstance(status, dict):
        return status
    kept = {
        k: _status(v)
        for k, v in status.items()
        if k != "observedGeneration" and v not in ([], {}, "", None)
    }
    if isinstance(listed := kept.get("conditions"), list):
        kept["conditions"] = {str(c.get("type")): c for c in listed if isinstance(c, dict)}
    return kept


def _steady(value: Any, uids: Mapping[str, str]) -> Any:
    """Without the times and UIDs, which differ in every run."""
    if isinstance(value, dict):
        steady = {_steady(key, uids): _steady(item, uids) for key, item in value.items()}
        if len(steady) == len(value):
            return steady
        return {key: _steady(item, uids) for key, item in value.items()}
    if isinstance(value, list):
        return [_steady(item, uids) for item in value]
    if isinstance(value, int | float):
        return "<time>" if _EPOCH.sub(_if_now, str(value)) == "<time>" else value
    if not isinstance(value, str):
        return value
    value = _UID.sub(lambda uid: f"<{uids[uid[0]]} UID>" if uid[0] in uids else uid[0], value)
    return _EPOCH.sub(_if_now, _TIME.sub("<time>", value))


def _if_now(number: re.Match[str]) -> str:
    return "<time>" if abs(int(number[1]) - time.time()) < 400 * 86400 else number[0]
