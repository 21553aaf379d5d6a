"""The `kubewright` command.

Each subcommand is a module with `arguments(parser)` and `main(args)`, imported only when it is
called: an operator's pod pays for nothing but `run`.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Callable
from keyword import iskeyword
from typing import NoReturn

from kubewright.model.errors import Error

COMMANDS = {
    "init": "Start a new project.",
    "create": "Add a kind, a version or a webhook to the project.",
    "import": "Write typed classes for someone else's CRDs.",
    "dev": "Run an operator on a local cluster, and reload it on save.",
    "run": "Run an operator.",
    "verify": "Crash an operator at every step, and compare where it ends up.",
    "plan": "Show what an operator would change in a cluster.",
    "why": "Explain why an object is not ready.",
    "manifests": "Print everything that installs an operator.",
    "install": "Put an operator's CRDs into a cluster.",
    "uninstall": "Take an operator's CRDs out of a cluster.",
    "build": "Build an operator's image.",
    "deploy": "Roll an operator out in a cluster.",
    "undeploy": "Take an operator out of a cluster.",
    "migrate": "Store every object again in its CRD's storage version.",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\nSee `{self.prog} --help`.\n")


def parser_for(chosen: str) -> Parser:
    about = "Write, test and ship typed Kubernetes operators."
    parser = Parser(prog="kubewright", description=about, allow_abbrev=False)
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        if name == chosen:
            module = importlib.import_module(f"kubewright.cli.{name}{'_' * iskeyword(name)}")
            command.description = f"{summary} {module.__doc__ or ''}"
            command.set_defaults(main=module.main)
            module.arguments(command)
    return parser


def _run(args: argparse.Namespace) -> int | None:
    """Call the subcommand. Its --kubeconfig and --context hold before any author's code loads."""
    command: Callable[[argparse.Namespace], int | None] = args.main
    if "kubeconfig" not in args:
        return command(args)
    from kubewright.cli import login

    with login.applied(args):
        return command(args)


def main() -> None:
    try:
        parser = parser_for("".join(sys.argv[1:2]))
        args, status = parser.parse_args(), 0
        if args.version:
            from importlib.metadata import version

            print(version("kubewright"))
        elif "main" in args:
            status = _run(args) or 0
        else:
            parser.print_help()
        sys.stdout.flush()
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        status = 1
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:  # as in `kubewright manifests | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    sys.exit(status)
