"""`kubewright init` writes a project that has no kinds yet, and lists the files that it wrote."""

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from kubewright.cli.output import print_stderr
from kubewright.model.errors import Error
from kubewright.scaffold.files import write_new_files
from kubewright.scaffold.project import new_project

TOLERATED_IN_EMPTY_FOLDER = {".git", ".venv"}


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="The project's folder. It must be new or empty."
    )
    parser.add_argument(
        "--domain",
        required=True,
        help="A domain of yours, such as example.com, in which the API groups are named.",
    )
    parser.add_argument("--name", help="The operator's name. The default is the folder's name.")


def main(args: Namespace) -> None:
    folder: Path = args.folder
    _require_new_or_empty(folder)
    name = args.name or re.sub(r"[\s_.]+", "-", folder.resolve().name.lower())
    for path in write_new_files(folder, new_project(name, args.domain)):
        print(folder / path)
    print_stderr(
        f"Next, in {folder}: kubewright create api --group apps --version v1 --kind Example"
    )


def _require_new_or_empty(folder: Path) -> None:
    if not folder.exists():
        return
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else {folder.name}
    in_the_way = sorted(names - TOLERATED_IN_EMPTY_FOLDER)
    if in_the_way:
        raise Error(f"{folder} is not an empty folder: it has {in_the_way[0]}; choose another")
