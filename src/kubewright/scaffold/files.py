"""Fills in the templates in templates/, and writes files without ever replacing one."""

import re
from collections.abc import Mapping
from pathlib import Path

from kubewright.model.errors import Error

_TEMPLATES = Path(__file__).with_name("templates")

Files = Mapping[str, str | bytes]
"""The content of each file, by its path relative to the project's root."""


def read_template(template: str) -> str:
    return (_TEMPLATES / f"{template}.tmpl").read_text(encoding="utf-8")


def render_template(template: str, **values: str) -> str:
    """Return a template's text, with each `<<name>>` in it replaced by that value."""
    return re.sub(r"<<(\w+)>>", lambda match: values[match[1]], read_template(template))


def write_new_files(root: Path, files: Files) -> list[str]:
    """Write all the files and return their names. If one exists or fails, write none."""
    for name in files:
        if (root / name).exists():
            raise Error(f"{root / name} already exists; nothing was changed")
    created: list[Path] = []
    try:
        for name, content in files.items():
            _create_file(root / name, content, created)
    except OSError as error:
        for path in reversed(created):
            if path.is_dir():
                path.rmdir()
            else:
                path.unlink()
        raise Error(f"cannot write {error.filename or root}: {error.strerror}") from None
    return list(files)


def _create_file(path: Path, content: str | bytes, created: list[Path]) -> None:
    """Create a file and its missing folders, adding each to `created` as soon as it exists."""
    missing_folders = [folder for folder in path.parents if not folder.exists()]
    for folder in reversed(missing_folders):
        folder.mkdir()
        created.append(folder)
    with path.open("xb") as file:
        created.append(path)
        file.write(content.encode() if isinstance(content, str) else content)
