"""Explains one object: builds its tree, and picks the cause that accounts for the others."""

import msgspec

from kubewright.client.client import Client
from kubewright.insight.why.causes import Cause, most_severe
from kubewright.insight.why.reader import ClusterReader, Unreadable, is_custom_kind
from kubewright.insight.why.tree import MAX_OBJECTS, Node, TreeBuilder, has_ready_condition
from kubewright.model.errors import Error
from kubewright.model.resource import describe

MAX_KINDS_IN_NOTE = 4


class Explanation(msgspec.Struct):
    """The result of `kubewright why`. With `--json`, it is printed as it is."""

    ready: bool
    cause: Cause | None
    """The root cause: the most severe one in the tree, and among equals the deepest."""
    tree: Node
    notes: list[str]
    """The limits of this explanation, such as kinds that could not be read."""


async def explain(client: Client, kind: str, name: str, namespace: str) -> Explanation:
    """Explain why an object is not ready. `kind` can be any name that kubectl accepts."""
    reader = ClusterReader(client, await client.discover())
    api = await reader.resolve_kind(kind)
    try:
        obj = await reader.get(api, namespace, name)
    except Unreadable:
        raise Error(f"you may not read {api.name} there; check --context and --namespace") from None
    if obj is None:
        subject = describe(api.kind, namespace if api.namespaced else "", name)
        raise Error(f"{subject} does not exist; check the name and --namespace")

    builder = TreeBuilder(reader)
    tree = await builder.visit(api, obj)
    cause = most_severe(tree.causes())

    notes = []
    if builder.is_truncated:
        notes.append(f"Only the first {MAX_OBJECTS} objects were looked at.")
    if cause is None and is_custom_kind(api) and not has_ready_condition(tree.conditions):
        notes.append("It has no Ready condition, so that means only that it reports no trouble.")
    if reader.unreadable_kinds:
        notes.append(_unreadable_note(sorted(reader.unreadable_kinds)))
    return Explanation(ready=cause is None, cause=cause, tree=tree, notes=notes)


def _unreadable_note(kinds: list[str]) -> str:
    names = ", ".join(kinds[:MAX_KINDS_IN_NOTE])
    if len(kinds) > MAX_KINDS_IN_NOTE:
        names += f" and {len(kinds) - MAX_KINDS_IN_NOTE} more kinds"
    return f"Could not read {names}."
