"""`kubewright create` only adds files, and a line at the end of the project's main module."""

import sys
from argparse import ArgumentParser, Namespace

from kubewright.cli.flags import add_switch
from kubewright.cli.pyproject import find_pyproject, project_setting
from kubewright.cli.target import load
from kubewright.model.errors import Error
from kubewright.scaffold.extend import Project


def arguments(parser: ArgumentParser) -> None:
    subparsers = parser.add_subparsers(dest="what", required=True)
    api_help = "Add a kind with a reconciler and a sample, or add a version to a kind."
    _add_api_arguments(subparsers.add_parser("api", help=api_help))
    webhook_help = "Add a defaulter, a validator or, by default, both."
    _add_webhook_arguments(subparsers.add_parser("webhook", help=webhook_help))


def main(args: Namespace) -> None:
    project = _open_project()
    if args.what == "api":
        added = project.add_api(args.group, args.api_version, args.kind, args.plural, args.scope)
    elif args.defaulting or args.validation:
        added = project.add_webhook(args.group, args.kind, args.defaulting, args.validation)
    else:
        # With neither flag, both a defaulter and a validator are added.
        added = project.add_webhook(args.group, args.kind, True, True)
    print("\n".join(added))


def _add_api_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--group",
        required=True,
        help="The API group. If it has no dot, the project's domain is appended.",
    )
    parser.add_argument(
        "--version", dest="api_version", required=True, help="The version, such as v1 or v1alpha1."
    )
    parser.add_argument("--kind", required=True, help="The kind's name, such as HelloApp.")
    parser.add_argument(
        "--plural", default="", help="The plural name, if the regular English one is wrong."
    )
    parser.add_argument(
        "--scope",
        choices=["Namespaced", "Cluster"],
        default="",
        help="Whether objects of the kind live in a namespace. The default is Namespaced.",
    )


def _add_webhook_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--kind", required=True, help="The name of one of the project's kinds.")
    parser.add_argument("--group", default="", help="The API group, if two kinds have that name.")
    parser.add_argument(
        "--version",
        dest="api_version",
        help="This is ignored, since one webhook serves every version.",
    )
    add_switch(parser, "--defaulting", "Add a defaulter.")
    add_switch(parser, "--validation", "Add a validator.")


def _open_project() -> Project:
    pyproject = find_pyproject()
    target = str(project_setting("operator") or "")
    if pyproject is None or not target:
        raise Error("this is not a kubewright project; start one with `kubewright init`")
    operator = load(None)
    main_module, _, _ = target.partition(":")
    package, _, _ = main_module.rpartition(".")
    if getattr(sys.modules.get(package), "operator", None) is not operator:
        raise Error("`create` needs the layout that `init` makes, with `operator` in __init__.py")
    return Project(pyproject.folder, operator, package, project_setting("domain") or "")
