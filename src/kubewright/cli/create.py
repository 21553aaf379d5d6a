"""It only adds files, and a line at the end of the main module."""

import sys
from argparse import ArgumentParser, Namespace

from kubewright.cli.common import add_switch
from kubewright.cli.target import load, project, setting
from kubewright.model.errors import Error
from kubewright.scaffold.project import Project


def arguments(parser: ArgumentParser) -> None:
    what = parser.add_subparsers(dest="what", required=True)
    api = what.add_parser("api", help="a kind with a reconciler and a sample, or a further version")
    api.add_argument("--group", required=True, help="without a dot, it goes under the domain")
    api.add_argument("--version", dest="api_version", required=True, help="such as v1 or v1alpha1")
    api.add_argument("--kind", required=True, help="such as HelloApp")
    api.add_argument("--plural", default="", help="if the simple English one is wrong")
    api.add_argument(
        "--scope", choices=["Namespaced", "Cluster"], default="", help="default: Namespaced"
    )
    webhook = what.add_parser("webhook", help="a defaulter, a validator or, by default, both")
    webhook.add_argument("--kind", required=True, help="one that the project has")
    webhook.add_argument("--group", default="", help="if two kinds have that name")
    webhook.add_argument("--version", dest="api_version", help="ignored: one serves every version")
    add_switch(webhook, "--defaulting", "a defaulter")
    add_switch(webhook, "--validation", "a validator")


def main(args: Namespace) -> None:
    found, target = project(), str(setting("operator") or "")
    if not found or not target:
        raise Error("this is not a kubewright project; start one with `kubewright init`")
    operator, package = load(None), target.partition(":")[0].rpartition(".")[0]
    if getattr(sys.modules.get(package), "operator", None) is not operator:
        raise Error("`create` needs the layout that `init` makes, with `operator` in __init__.py")
    current = Project(found[0], operator, package, setting("domain") or "")
    if args.what == "api":
        added = current.add_api(args.group, args.api_version, args.kind, args.plural, args.scope)
    else:
        both = not (args.defaulting or args.validation)
        added = current.add_webhook(
            args.group, args.kind, both or args.defaulting, both or args.validation
        )
    print("\n".join(added))
