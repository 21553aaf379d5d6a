"""It prints the image's reference, with its digest once it has been pushed."""

import os
import platform
import shutil
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from importlib.metadata import metadata
from pathlib import Path

from kubewright.cli.common import add_switch, add_target, say
from kubewright.cli.target import bundled, load, project, setting
from kubewright.manifests.formats import split_image
from kubewright.manifests.options import checked_image
from kubewright.model.errors import Error
from kubewright.runtime.operator import Operator
from kubewright.shipping import builders, source


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_target(parser)
    add("--image", help="its name; default: [tool.kubewright] image, else NAME:dev")
    add_switch(parser, "--push", "push it to its registry")
    add("-o", "--output", type=Path, metavar="FILE.tar", help="write it as an archive")
    add("--kind", nargs="?", const="kind", metavar="CLUSTER", help="load it into a kind cluster")
    add("--builder", choices=[*builders.ENGINES, "crane"], help="default: the first that works")
    add(
        "--base", help="an image with Python; default: $KUBEWRIGHT_BASE_IMAGE, else python:3.x-slim"
    )
    add("--extra", action="append", default=[], help="one of kubewright's, for a bundled operator")
    add("--arch", choices=["amd64", "arm64"], help="default: this machine's")


def main(args: Namespace) -> None:
    operator = load(args.target)
    image = args.image or (args.target is None and setting("image")) or f"{operator.name}:dev"
    if "@" in checked_image(image):
        raise Error("an image has a digest only once it is built; give --image a tag instead")
    if args.push and "/" not in image:
        raise Error(f"{image} names no registry to push to; pass --image REGISTRY/{image}")
    if args.kind and not shutil.which("kind"):
        raise Error("--kind needs the kind command; install it, or use --push or -o")
    name = args.builder or builders.available()
    if name == "crane" and not (args.push or args.output or args.kind):
        raise Error(
            "with no container engine, the image has nowhere to go; add --push or -o FILE.tar"
        )
    base = args.base or os.environ.get("KUBEWRIGHT_BASE_IMAGE", "")
    architecture = args.arch or ("arm64" if platform.machine() in ("arm64", "aarch64") else "amd64")
    with tempfile.TemporaryDirectory(prefix="kubewright-") as folder:
        scratch = Path(folder)
        job = builders.Job(
            _source(operator, args.target, args.extra, scratch), image, base, architecture, scratch
        )
        builder = builders.Layering(job) if name == "crane" else builders.Engine(name, job)
        say(f"Building {image} with {name} ...")
        builder.build()
        if args.push:
            repository, tag, _ = split_image(image)
            image = f"{repository}:{tag or 'latest'}@{builder.push()}"
        if args.output or args.kind:
            builder.save(archive := scratch / "saved.tar")
            if args.kind:
                builders.run(
                    "load the image",
                    "kind",
                    "load",
                    "image-archive",
                    archive,
                    f"--name={args.kind}",
                )
            if args.output:
                _move(archive, args.output)
    print(image)


def _source(
    operator: Operator, target: str | None, extras: list[str], scratch: Path
) -> source.Source:
    known = metadata("kubewright").get_all("Provides-Extra", [])
    for extra in set(extras) - set(known):
        raise Error(f"there is no extra {extra}; there are {', '.join(known)}")
    if target is None and (found := project()):
        if extras:
            raise Error("a project names its extras in pyproject.toml, and takes no --extra")
        return source.of_project(found[0], setting("operator"), scratch)
    assert target
    assert operator.source
    where, colon, attribute = target.partition(":")
    if where in bundled():
        own = [where] if where in known else []
        return source.without_project(target, None, ",".join(own + extras), scratch)
    code = operator.source.resolve()
    parts = [] if code.name == "__init__.py" else [code.stem]
    while (code.parent / "__init__.py").is_file():
        code = code.parent
        parts.insert(0, code.name)
    if code.is_file():
        loaded = (
            Path(getattr(m, "__file__", None) or "").parent for m in list(sys.modules.values())
        )
        if sum(folder == code.parent for folder in loaded) > 1:
            raise Error(f"{code.name} imports files beside it; make them a package or a project")
    module = ".".join(parts) if code.is_dir() else "kubewright_image.main"
    return source.without_project(f"{module}{colon}{attribute}", code, ",".join(extras), scratch)


def _move(archive: Path, output: Path) -> None:
    try:
        shutil.move(archive, output)
    except OSError as error:
        raise Error(f"cannot write {output}: {error.strerror}") from None
