"""`kubewright build` prints the image's reference, with its digest if it has been pushed."""

import os
import platform
import shutil
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from importlib.metadata import metadata
from pathlib import Path

from kubewright.cli.flags import add_switch, add_target
from kubewright.cli.installation import IMAGE_HELP, chosen_image
from kubewright.cli.output import print_stderr
from kubewright.cli.pyproject import find_pyproject, project_setting
from kubewright.cli.target import bundled, import_path_of, load
from kubewright.manifests.images import checked_image, split_image
from kubewright.model.errors import Error
from kubewright.runtime.operator import Operator
from kubewright.shipping import builders, source


def arguments(parser: ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument("--image", help=IMAGE_HELP)
    add_switch(parser, "--push", "Push the image to its registry.")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE.tar", help="Write the image to this archive."
    )
    parser.add_argument(
        "--kind",
        nargs="?",
        const="kind",
        metavar="CLUSTER",
        help="Load the image into a kind cluster.",
    )
    parser.add_argument(
        "--builder",
        choices=[*builders.ENGINES, "crane"],
        help="The tool to build with. The default is the first that works.",
    )
    parser.add_argument(
        "--base",
        help="The base image, which must have Python. "
        "The default is $KUBEWRIGHT_BASE_IMAGE, or else python:3.x-slim.",
    )
    parser.add_argument(
        "--extra",
        action="append",
        default=[],
        help="Install one of kubewright's extras, such as aws for the bundled services operator.",
    )
    parser.add_argument(
        "--arch",
        choices=["amd64", "arm64"],
        help="The image's architecture. The default is this machine's.",
    )


def main(args: Namespace) -> None:
    operator = load(args.target)
    image = chosen_image(args) or f"{operator.name}:dev"
    _check_destination(image, args)
    builder_name = args.builder or builders.detect_builder()
    if builder_name == "crane" and not (args.push or args.output or args.kind):
        raise Error(
            "with no container engine, the image has nowhere to go; add --push or -o FILE.tar"
        )
    base_image = args.base or os.environ.get("KUBEWRIGHT_BASE_IMAGE", "")
    architecture = args.arch or _own_architecture()

    with tempfile.TemporaryDirectory(prefix="kubewright-") as folder:
        scratch = Path(folder)
        code = _source(operator, args.target, args.extra, scratch)
        job = builders.BuildRequest(code, image, base_image, architecture, scratch)
        builder: builders.CraneBuilder | builders.EngineBuilder
        if builder_name == "crane":
            builder = builders.CraneBuilder(job)
        else:
            builder = builders.EngineBuilder(builder_name, job)
        print_stderr(f"Building {image} with {builder_name} ...")
        try:
            builder.build()
        except Error as error:
            if args.builder or builder_name == "crane":
                raise
            hint = f"If {builder_name} is at fault, try --builder crane, which needs no engine."
            raise Error(f"{error}\n{hint}") from None
        if args.push:
            digest = builder.push()
            repository, tag, _ = split_image(image)
            image = f"{repository}:{tag or 'latest'}@{digest}"
        if args.output or args.kind:
            archive = scratch / "saved.tar"
            builder.save(archive)
            _deliver_archive(archive, args)
    print(image)


def _check_destination(image: str, args: Namespace) -> None:
    if "@" in checked_image(image):
        raise Error("an image has a digest only once it is built; give --image a tag instead")
    if args.push and "/" not in image:
        raise Error(f"{image} names no registry to push to; pass --image REGISTRY/{image}")
    if args.kind and not shutil.which("kind"):
        raise Error("--kind needs the kind command; install it, or use --push or -o")


def _own_architecture() -> str:
    return "arm64" if platform.machine() in ("arm64", "aarch64") else "amd64"


def _source(
    operator: Operator, target: str | None, extras: list[str], scratch: Path
) -> source.Source:
    """Decide what goes into the image: the project, a bundled operator, a package or one file."""
    known_extras = metadata("kubewright").get_all("Provides-Extra", [])
    for extra in extras:
        if extra not in known_extras:
            raise Error(f"there is no extra {extra}; there are {', '.join(known_extras)}")

    if target is None:
        pyproject = find_pyproject()
        assert pyproject is not None  # The operator was loaded through this pyproject.toml.
        if extras:
            raise Error("a project names its extras in pyproject.toml, and takes no --extra")
        return source.of_project(pyproject.folder, project_setting("operator"), scratch)

    location, colon, attribute = target.partition(":")
    if location in bundled():
        if location in known_extras:  # The operator's dependencies are the extra of the same name.
            extras = [location, *extras]
        # A bundled operator is part of kubewright, so there is no further code to copy.
        return source.without_project(target, None, ",".join(extras), scratch)

    assert operator.source
    code, module_parts = import_path_of(operator.source.resolve())
    if code.is_dir():
        module = ".".join(module_parts)
    else:
        _require_self_contained(code)
        module = "kubewright_image.main"  # A lone file is copied into the image under this name.
    return source.without_project(f"{module}{colon}{attribute}", code, ",".join(extras), scratch)


def _require_self_contained(file: Path) -> None:
    """Fail if a file that is in no package has imported its neighbours, which would be left out."""
    module_files = [getattr(module, "__file__", None) for module in list(sys.modules.values())]
    in_same_folder = [item for item in module_files if item and Path(item).parent == file.parent]
    # One of these is the file itself.
    if len(in_same_folder) > 1:
        raise Error(f"{file.name} imports files beside it; make them a package or a project")


def _deliver_archive(archive: Path, args: Namespace) -> None:
    if args.kind:
        command = ["kind", "load", "image-archive", str(archive), f"--name={args.kind}"]
        builders.run_tool("load the image", *command)
    if args.output:
        try:
            shutil.move(archive, args.output)
        except OSError as error:
            raise Error(f"cannot write {args.output}: {error.strerror}") from None
