"""Loads the `Operator` that a command's TARGET argument names.

A target is `path/to/file.py`, a package's folder, a module's name or a bundled operator's name.
If it defines several operators, `:attribute` picks one. With no target, the one in the
project's pyproject.toml is used.
"""

import contextlib
import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import kubewright
from kubewright.cli.pyproject import find_pyproject, project_setting
from kubewright.model.errors import Error
from kubewright.runtime.operator import Operator

_FRAMEWORK_FOLDER = Path(kubewright.__file__).parent


class ImportPath(NamedTuple):
    """How a Python file can be imported."""

    top_level: Path
    """The folder of its outermost package, or the file itself if it is in no package."""
    parts: list[str]
    """The parts of its dotted module name."""


def bundled() -> list[str]:
    """Return the names of the bundled operators."""
    return sorted(path.parent.name for path in _FRAMEWORK_FOLDER.glob("operators/*/__init__.py"))


def load(target: str | None) -> Operator:
    """Import a target, and return its operator. A mistake is reported with its file and line."""
    is_from_project = target is None
    root = Path.cwd()
    if target is None:
        root, target = _project_target()
    location, _, attribute = target.partition(":")
    try:
        with contextlib.redirect_stdout(sys.stderr):  # A stray print must not spoil the result.
            if location.endswith(".py") or "/" in location:
                module = _import_file(root / location)
            elif location in bundled() and not is_from_project:
                module = importlib.import_module(f"kubewright.operators.{location}")
            else:
                module = _import_by_name(location, root)
    except (Exception, SystemExit) as error:
        if isinstance(error, Error) and _authors_frame(error) is None:
            raise
        raise Error(f"cannot import {location}: {_describe_import_error(error)}") from None
    operator = _operator_in(module, attribute, location)
    operator.source = Path(module.__file__) if module.__file__ else None
    operator.crds()  # This reports any mistake in the definitions of its kinds.
    return operator


def samples(operator: Operator) -> list[Path]:
    """Return the files of objects in an operator's `samples/` folder."""
    from kubewright.model.yaml import files_in
    from kubewright.testing.stand_in import samples_folder

    folder = samples_folder(operator)
    if folder is None:
        return []
    return files_in(folder)


def import_path_of(file: Path) -> ImportPath:
    """Find a file's module name, by going up for as long as the folders are packages."""
    top_level = file.parent if file.name == "__init__.py" else file
    parts = [top_level.stem]
    while (top_level.parent / "__init__.py").is_file():
        top_level = top_level.parent
        parts.insert(0, top_level.name)
    return ImportPath(top_level, parts)


def _project_target() -> tuple[Path, str]:
    """Return the project's folder, and the target that its pyproject.toml names."""
    pyproject = find_pyproject()
    target = project_setting("operator")
    if pyproject is None or not isinstance(target, str):
        raise Error(
            "no operator given; name a file, a module or a bundled one "
            f"({', '.join(bundled())}), or set [tool.kubewright] operator in pyproject.toml"
        )
    return pyproject.folder, target


def _add_to_sys_path(folder: Path, package: str) -> None:
    """Make a folder importable.

    If it holds the package, it goes before site-packages, where another checkout of that package
    may be installed. It never goes before the standard library, which a file called operator.py
    would hide.
    """
    position = len(sys.path)
    if (folder / package / "__init__.py").is_file():
        for index, entry in enumerate(sys.path):
            if entry.endswith("-packages"):
                position = index
                break
    sys.path.insert(position, str(folder))


def _import_by_name(name: str, root: Path) -> ModuleType:
    package, _, _ = name.partition(".")
    _add_to_sys_path(root, package)
    _add_to_sys_path(root / "src", package)
    if not package or not importlib.util.find_spec(package):
        raise Error(
            f"no module or bundled operator named {name!r}; give a path ending in .py, "
            f"an importable module, or one of: {', '.join(bundled())}"
        )
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    """Import a file as a part of its package, so that its relative imports work."""
    if path.is_dir():
        path = path / "__init__.py"
    path = path.resolve()
    if not path.is_file():
        raise Error(f"{path} does not exist; check the path")
    top_level, (top_name, *inner_names) = import_path_of(path)
    _add_to_sys_path(top_level.parent, top_level.name)
    top_file = top_level / "__init__.py" if top_level.is_dir() else top_level
    if not _imports_as(top_name, top_file):
        # The name is invalid, or is another module's, as `operator` is. So it gets a private one.
        top_name = f"_kubewright_{top_name.replace('.', '_')}"
        spec = importlib.util.spec_from_file_location(top_name, top_file)
        if spec is None or spec.loader is None:
            raise Error(f"{path} is not a Python file")
        module = importlib.util.module_from_spec(spec)
        sys.modules[top_name] = module
        spec.loader.exec_module(module)
    return importlib.import_module(".".join([top_name, *inner_names]))


def _imports_as(name: str, file: Path) -> bool:
    """Tell whether importing this name would load this file."""
    if not name.isidentifier():
        return False
    spec = importlib.util.find_spec(name)
    if spec is None or not spec.origin:
        return False
    return Path(spec.origin).resolve() == file


def _operator_in(module: ModuleType, attribute: str, location: str) -> Operator:
    operators = {name: value for name, value in vars(module).items() if isinstance(value, Operator)}
    if not operators:
        raise Error(f'{location} has no kw.Operator; add `operator = kw.Operator("name")`')
    if attribute in operators:
        return operators[attribute]
    distinct = set(operators.values())
    if not attribute and len(distinct) == 1:
        return distinct.pop()
    choices = ", ".join(f"{location}:{name}" for name in operators)
    raise Error(f"name one of the operators in {location}: {choices}")


def _authors_frame(error: BaseException) -> traceback.FrameSummary | None:
    """Return the innermost frame of the author's own files, or else of an installed package."""
    standard_library = str(Path(traceback.__file__).parent)
    # "<" starts the name of code that has no file, such as <frozen importlib._bootstrap>.
    skipped = (standard_library, str(_FRAMEWORK_FOLDER), "<")
    frames = traceback.extract_tb(error.__traceback__)
    candidates = [frame for frame in frames if not frame.filename.startswith(skipped)]
    for frame in reversed(candidates):
        if "site-packages" not in frame.filename:
            return frame
    return candidates[-1] if candidates else None


def _describe_import_error(error: BaseException) -> str:
    """Put an error on one line, with the place at which it happened."""
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}"
    message = " ".join(str(error).split())
    if not isinstance(error, Error):
        message = f"{type(error).__name__}: {message}"
    frame = _authors_frame(error)
    if frame is not None:
        message = f"{frame.filename}, line {frame.lineno}: {message}"
    if isinstance(error, ModuleNotFoundError):
        message += "; install it, or check the name"
    return message
