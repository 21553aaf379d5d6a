"""The arguments that several commands share."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from kubewright.client.client import Client

T = TypeVar("T")


def add_target(parser: ArgumentParser) -> None:
    parser.add_argument(
        "target",
        nargs="?",
        metavar="TARGET",
        help="a file, a module, module:attribute or a bundled operator; in a project, the default "
        "is [tool.kubewright] operator",
    )


def add_login(parser: ArgumentParser) -> None:
    parser.add_argument("--kubeconfig", type=Path, metavar="FILE", help="as in kubectl")
    parser.add_argument("--context", metavar="NAME", help="as in kubectl")


def add_switch(parser: ArgumentParser, flag: str, help: str) -> None:
    parser.add_argument(flag, action="store_true", help=help)


def add_list(parser: ArgumentParser, *flags: str, metavar: str, help: str) -> None:
    """A flag that can be repeated, or given several values with commas between."""

    def split(text: str) -> list[str]:
        return [item for item in text.split(",") if item]

    parser.add_argument(*flags, type=split, action="extend", default=[], metavar=metavar, help=help)


def add_json(parser: ArgumentParser) -> None:
    add_switch(parser, "--json", "print the result as JSON")


def print_json(result: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(result)).decode())


def printable(line: str) -> str:
    """Text from a cluster must not steer the terminal."""
    return "".join(c if c.isprintable() else " " for c in line)


def with_client(
    args: Namespace, job: Callable[[Client], Awaitable[T]], manager: str = "kubewright"
) -> T:
    async def main() -> T:
        async with Client(args.kubeconfig, args.context, field_manager=manager) as client:
            return await job(client)

    return asyncio.run(main())


def say(text: str) -> None:
    """Progress and warnings go to stderr; stdout is for results."""
    print(text, file=sys.stderr, flush=True)
