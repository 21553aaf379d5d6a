"""Reads the pyproject.toml of the project in which a command is run."""

import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from kubewright.model.errors import Error


class Pyproject(NamedTuple):
    """A pyproject.toml, and the folder that it is in."""

    folder: Path
    content: dict[str, Any]


def find_pyproject() -> Pyproject | None:
    """Return the nearest pyproject.toml in or above the current folder."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        path = folder / "pyproject.toml"
        if path.is_file():
            try:
                return Pyproject(folder, tomllib.loads(path.read_text(encoding="utf-8-sig")))
            except ValueError as error:
                raise Error(f"{path}: {error}") from None
    return None


def project_setting(name: str) -> Any:
    """Return a key of the project's `[tool.kubewright]`, or None if there is none."""
    pyproject = find_pyproject()
    if pyproject is None:
        return None
    return pyproject.content.get("tool", {}).get("kubewright", {}).get(name)
