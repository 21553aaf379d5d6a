"""Prints for the commands. Results go to stdout, and everything else goes to stderr."""

import sys
from collections.abc import Iterable

import msgspec


def print_json(result: object) -> None:
    """Print a result as indented JSON."""
    print(msgspec.json.format(msgspec.json.encode(result)).decode())


def print_untrusted(lines: Iterable[str]) -> None:
    """Print a result that quotes a cluster's objects, whose text must not control the terminal."""
    for line in lines:
        print("".join(character if character.isprintable() else " " for character in line))


def print_stderr(text: str) -> None:
    """Print progress, a warning or an error."""
    print(text, file=sys.stderr, flush=True)
