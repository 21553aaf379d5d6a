"""It shows what the object owns and needs, and names the root cause. It works on any kind."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from kubewright.cli.common import add_json, add_login, print_json, printable, with_client
from kubewright.insight.why import Explanation, Node, explain
from kubewright.model.errors import Error


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("object", metavar="KIND/NAME", help="as in kubectl: deploy/web")
    parser.add_argument("name", nargs="?", metavar="NAME", help="after a bare kind: deploy web")
    parser.add_argument("-n", "--namespace", metavar="NAME", help="default: the kubeconfig's")
    add_login(parser)
    add_json(parser)


def main(args: Namespace) -> None:
    kind, _, name = (given := "/".join(filter(None, [args.object, args.name]))).partition("/")
    if not (kind and name) or "/" in name:
        raise Error(f"{given!r} is not KIND/NAME; write it like deployment/web")
    found = with_client(args, lambda c: explain(c, kind, name, args.namespace or c.namespace))
    if args.json:
        print_json(found)
    else:
        print("\n".join(map(printable, _report(found))))


def _report(found: Explanation) -> Iterator[str]:
    yield from _tree(found.tree, "", "")
    yield ""
    if cause := found.cause:
        yield f"Root cause ({cause.reason}): {cause.subject}: {cause.message}"
        yield from filter(None, [cause.mend])
    else:
        yield f"{found.tree.subject} is ready."
    yield from found.notes


def _tree(node: Node, first: str, rest: str) -> Iterator[str]:
    relation = "" if node.relation in ("", "owns") else f"{node.relation} "
    state = node.cause.reason if node.cause else "ready"
    yield f"{first}{relation}{node.subject}: {state}"
    margin = rest + ("│ " if node.children else "  ")
    for condition in node.conditions if node.cause or not first else ():
        why = ": ".join(str(condition[key]) for key in ("reason", "message") if condition.get(key))
        yield f"{margin}{condition.get('type')}={condition.get('status')} {why}".rstrip()
    for event in node.events if node.cause or not first else ():
        yield f"{margin}{event['type']} event {event['reason']}: {event['message']}"
    for child in node.children:
        last = child is node.children[-1]
        yield from _tree(
            child, rest + ("└─ " if last else "├─ "), rest + ("   " if last else "│  ")
        )
