"""Prepares the build context of an image: a folder that pip can install, and a Dockerfile."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from kubewright.model.errors import Error
from kubewright.scaffold import project
from kubewright.scaffold.files import render_template, write_new_files
from kubewright.scaffold.wheel import own_wheel


@dataclass(frozen=True)
class Source:
    """What an image is built from."""

    folder: Path
    """The build context, which has a pyproject.toml."""
    target: str
    """The argument that the image gives to `kubewright run`."""
    dockerfile: Path


def of_project(root: Path, target: str, scratch: Path) -> Source:
    """Build from a project's folder, with its own Dockerfile or else the standard one."""
    if ".py" in target or "/" in target:
        raise Error(
            f"an image cannot find {target}; make [tool.kubewright] operator a module's name"
        )
    dockerfile = root / "Dockerfile"
    if not dockerfile.exists():
        dockerfile = _write_dockerfile(target, scratch)
    return Source(root, target, dockerfile)


def without_project(target: str, code: Path | None, extras: str, scratch: Path) -> Source:
    """Make a temporary project in `scratch`, and build from that.

    `code` is a single file or package that needs only kubewright, or None for a bundled operator.
    `extras` names the extras of kubewright to install, separated by commas.
    """
    wheel = own_wheel()
    folder = scratch / "source"
    files: dict[str, str | bytes] = {
        f"vendor/{wheel.name}": wheel.content,
        "src/kubewright_image/__init__.py": "",
    }
    write_new_files(folder, files)
    if code and code.is_dir():
        ignore = shutil.ignore_patterns(".*", "*.pyc")
        shutil.copytree(code, folder / "src" / code.name, ignore=ignore)
    elif code:
        shutil.copy(code, folder / "src/kubewright_image/main.py")
    pyproject = render_template("image", wheel=wheel.name, extras=f"[{extras}]" if extras else "")
    write_new_files(folder, {"pyproject.toml": pyproject})
    return Source(folder, target, _write_dockerfile(target, scratch))


def _write_dockerfile(target: str, scratch: Path) -> Path:
    text = render_template("dockerfile", base=project.BASE_IMAGE, target=target)
    write_new_files(scratch, {"Dockerfile": text})
    return scratch / "Dockerfile"
