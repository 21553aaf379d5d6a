"""`kubewright why` shows what the object owns and needs, and names the root cause. It works on any
kind.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from kubewright.cli.flags import add_json, add_login
from kubewright.cli.login import with_client
from kubewright.cli.output import print_json, print_untrusted
from kubewright.client.client import Client
from kubewright.insight.why import Explanation, Node, explain
from kubewright.model.errors import Error


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "object", metavar="KIND/NAME", help="The object, as kubectl takes it, such as deploy/web."
    )
    parser.add_argument(
        "name",
        nargs="?",
        metavar="NAME",
        help="The object's name, if the first argument is only a kind, as in `deploy web`.",
    )
    parser.add_argument(
        "-n",
        "--namespace",
        metavar="NAME",
        help="The object's namespace. The default is that of the kubeconfig.",
    )
    add_login(parser)
    add_json(parser)


def main(args: Namespace) -> None:
    given = "/".join(part for part in (args.object, args.name) if part)
    kind, _, name = given.partition("/")
    if not kind or not name or "/" in name:
        raise Error(f"{given!r} is not KIND/NAME; write it like deployment/web")

    async def explain_object(client: Client) -> Explanation:
        return await explain(client, kind, name, args.namespace or client.namespace)

    explanation = with_client(args, explain_object)
    if args.json:
        print_json(explanation)
    else:
        print_untrusted(_format_explanation(explanation))


def _format_explanation(explanation: Explanation) -> Iterator[str]:
    yield from _format_tree(explanation.tree, is_root=True)
    yield ""
    cause = explanation.cause
    if cause is None:
        yield f"{explanation.tree.subject} is ready."
    else:
        yield f"Root cause ({cause.reason}): {cause.subject}: {cause.message}"
        if cause.hint:
            yield cause.hint
    yield from explanation.notes


def _format_tree(node: Node, is_root: bool = False) -> Iterator[str]:
    """Yield a node's heading, then its conditions and Events, then its children, indented."""
    relation = "" if node.relation in ("", "owns") else f"{node.relation} "
    state = node.cause.reason if node.cause else "ready"
    yield f"{relation}{node.subject}: {state}"

    if node.cause or is_root:
        margin = "│ " if node.children else "  "
        for line in _format_details(node):
            yield margin + line

    for child in node.children:
        is_last = child is node.children[-1]
        branch = "└─ " if is_last else "├─ "
        margin = "   " if is_last else "│  "
        heading, *rest = _format_tree(child)
        yield branch + heading
        for line in rest:
            yield margin + line


def _format_details(node: Node) -> Iterator[str]:
    for condition in node.conditions:
        why = ": ".join(str(condition[key]) for key in ("reason", "message") if condition.get(key))
        yield f"{condition.get('type')}={condition.get('status')} {why}".rstrip()
    for event in node.events:
        yield f"{event['type']} event {event['reason']}: {event['message']}"
