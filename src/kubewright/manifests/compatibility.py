"""Whether a change to CRDs would break stored objects, or the clients that use them."""

from collections.abc import Iterable, Iterator

from kubewright.manifests.options import Json

_OPEN = "x-kubernetes-preserve-unknown-fields"
_LOWER = "minimum", "minLength", "minItems", "minProperties"
_UPPER = "maximum", "maxLength", "maxItems", "maxProperties"


def breaking_changes(old: Iterable[Json], new: Iterable[Json]) -> list[str]:
    """One line for each. What cannot be proved harmless, such as a new pattern, counts."""
    after, found = {crd["metadata"]["name"]: crd["spec"] for crd in new}, []
    for crd in old:
        name = crd["metadata"]["name"]
        changes = _crd(crd, after[name]) if name in after else ["the CRD is gone"]
        found += [f"{name}: {change}" for change in changes]
    return found


def _crd(crd: Json, new: Json) -> Iterator[str]:
    old, stored = crd["spec"], crd.get("status", {}).get("storedVersions") or ()
    if (old["scope"], old["names"]["kind"]) != (new["scope"], new["names"]["kind"]):
        yield "its scope or kind changed"
    for name in sorted(
        set(old["names"].get("shortNames", ())) - set(new["names"].get("shortNames", ()))
    ):
        yield f"the short name {name} is gone"
    versions = {version["name"]: version for version in new["versions"]}
    for before in old["versions"]:
        name, after = before["name"], versions.get(before["name"])
        if after is None:
            if before["storage"] or name in stored:
                yield f"{name} is gone, but objects are stored in it; run `kubewright migrate`"
            elif before["served"]:
                yield f"{name} is gone, and clients may still use it"
            continue
        if before["served"] and not after["served"]:
            yield f"{name} is no longer served"
        for part, paths in before.get("subresources", {}).items():
            if part not in after.get("subresources", {}):
                yield f"{name} has lost its {part} subresource"
            elif not paths.items() <= after["subresources"][part].items():
                yield f"{name} has other paths for its {part} subresource"
        was, now = (
            version.get("schema", {}).get("openAPIV3Schema", {}) for version in (before, after)
        )
        yield from (f"{name} {path or '.'} {what}" for path, what in _schema(was, now, ""))


def _schema(old: Json, new: Json, path: str) -> Iterator[tuple[str, str]]:
    if _type(old) != _type(new) and not _widens(_type(old), _type(new)):
        yield path, f"changed from {_type(old)} to {_type(new)}"
        return
    yield from ((path, what) for what in _limits(old, new))
    before, after = old.get("properties", {}), new.get("properties", {})
    for name in before:
        if name in after:
            yield from _schema(before[name], after[name], f"{path}.{name}")
        elif not new.get(_OPEN):
            yield f"{path}.{name}", "is gone, and stored values would be dropped"
    for name in after.keys() - before.keys() if old.get(_OPEN) else ():
        if _type(after[name]) != "anything":
            yield f"{path}.{name}", "now has a type, where anything could be stored"
    for name in new.get("required", ()):
        if name not in old.get("required", ()) and "default" not in after.get(name, {}):
            yield f"{path}.{name}", "is now required, and has no default"
    for inner in ("items", "additionalProperties"):
        if isinstance(old.get(inner), dict) and not new.get(_OPEN):
            if isinstance(new.get(inner), dict):
                yield from _schema(old[inner], new[inner], f"{path}[]")
            else:
                yield path, "is no longer a map"


def _limits(old: Json, new: Json) -> Iterator[str]:
    for key in (*_LOWER, *_UPPER):
        sign = 1 if key in _LOWER else -1
        if key in new and (key not in old or sign * new[key] > sign * old[key]):
            yield f"has a tighter {key}: {new[key]}"
    for key, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if new.get(key) and not old.get(key) and old.get(bound) == new.get(bound):
            yield f"no longer allows its {bound}"
    for key in ("pattern", "format", "multipleOf"):
        if key in new and new[key] != old.get(key) and new[key] != "int64":
            yield f"has a new {key}: {new[key]}"
    if "enum" in new and "enum" not in old:
        yield "is now an enum"
    elif lost := [str(v) for v in old.get("enum", ()) if v not in new.get("enum", [v])]:
        yield f"no longer allows {', '.join(lost)}"
    if old.get("default") != new.get("default") and ("default" in old or new["default"] != {}):
        yield f"has another default: {new.get('default')}"
    for key, what in (("nullable", "null"), (_OPEN, "unknown fields")):
        if old.get(key) and not new.get(key):
            yield f"no longer keeps {what}"
    lists = [
        (s.get("x-kubernetes-list-type", "atomic"), s.get("x-kubernetes-list-map-keys"))
        for s in (old, new)
    ]
    if lists[0] != lists[1]:
        yield "is merged in another way"
    known = {rule["rule"] for rule in old.get("x-kubernetes-validations", ())}
    for rule in new.get("x-kubernetes-validations", ()):
        if rule["rule"] not in known:
            yield f"has a new rule: {rule['rule']}"


def _type(schema: Json) -> str:
    either = "int-or-string" if schema.get("x-kubernetes-int-or-string") else "anything"
    return str(schema.get("type", either))


def _widens(old: str, new: str) -> bool:
    return new == "anything" or (new, old) in {
        ("number", "integer"),
        ("int-or-string", "integer"),
        ("int-or-string", "string"),
    }
