"""From a TARGET on the command line to an `Operator`."""

import contextlib
import importlib
import importlib.util
import sys
import tomllib
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

import kubewright
from kubewright.model.errors import Error
from kubewright.runtime.operator import Operator

_FRAMEWORK = Path(kubewright.__file__).parent


def bundled() -> list[str]:
    return sorted(path.parent.name for path in _FRAMEWORK.glob("operators/*/__init__.py"))


def project() -> tuple[Path, dict[str, Any]] | None:
    """The nearest folder up from here that has a pyproject.toml, and what that holds."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (path := folder / "pyproject.toml").is_file():
            try:
                return folder, tomllib.loads(path.read_text(encoding="utf-8-sig"))
            except ValueError as error:
                raise Error(f"{path}: {error}") from None
    return None


def setting(name: str) -> Any:
    """A key of the project's `[tool.kubewright]`."""
    found = project()
    return found[1].get("tool", {}).get("kubewright", {}).get(name) if found else None


def load(target: str | None) -> Operator:
    """`path/to/file.py`, `module`, either with `:attribute`, or a bundled operator's name."""
    root, own = Path.cwd(), target is None
    if target is None:
        root, target = (project() or (root,))[0], setting("operator")
        if not isinstance(target, str):
            raise Error(
                "no operator given; name a file, a module or a bundled one "
                f"({', '.join(bundled())}), or set [tool.kubewright] operator in pyproject.toml"
            )
    where, _, attribute = target.partition(":")
    try:
        with contextlib.redirect_stdout(sys.stderr):  # stdout is for results
            if where.endswith(".py") or "/" in where:
                module = _from_file(root / where)
            elif where in bundled() and not own:
                module = importlib.import_module(f"kubewright.operators.{where}")
            else:
                module = _from_name(where, root)
    except (Exception, SystemExit) as error:
        if isinstance(error, Error) and not _authors_frame(error):
            raise
        raise Error(f"cannot import {where}: {_explain(error)}") from None
    operator = _operator_in(module, attribute, where)
    operator.source = Path(module.__file__) if module.__file__ else None
    operator.crds()
    return operator


def samples(operator: Operator) -> list[Path]:
    from kubewright.model.yaml import files_in
    from kubewright.testing.stand_in import samples_folder

    return files_in(folder) if (folder := samples_folder(operator)) else []


def _add_to_path(folder: Path, package: str) -> None:
    """A package here comes before an installed copy, which may be another checkout's.

    It never comes before the standard library, which a file called operator.py would hide.
    """
    installed = [at for at, entry in enumerate(sys.path) if entry.endswith("-packages")]
    is_here = (folder / package / "__init__.py").is_file()
    sys.path.insert(installed[0] if is_here and installed else len(sys.path), str(folder))


def _from_name(name: str, root: Path) -> ModuleType:
    for folder in root, root / "src":
        _add_to_path(folder, name.partition(".")[0])
    if not name or name.startswith(".") or not importlib.util.find_spec(name.partition(".")[0]):
        raise Error(
            f"no module or bundled operator named {name!r}; give a path ending in .py, "
            f"an importable module, or one of: {', '.join(bundled())}"
        )
    return importlib.import_module(name)


def _from_file(path: Path) -> ModuleType:
    path = (path / "__init__.py" if path.is_dir() else path).resolve()
    if not path.is_file():
        raise Error(f"{path} does not exist; check the path")
    top = path.parent if path.name == "__init__.py" else path
    parts = [top.stem]
    while (top.parent / "__init__.py").is_file():
        top = top.parent
        parts.insert(0, top.name)
    _add_to_path(top.parent, top.name)
    entry = top / "__init__.py" if top.is_dir() else top
    taken = importlib.util.find_spec(parts[0]) if parts[0].isidentifier() else None
    if not (taken and taken.origin and Path(taken.origin).resolve() == entry):
        parts[0] = f"_kubewright_{parts[0].replace('.', '_')}"  # the name is another module's
        spec = importlib.util.spec_from_file_location(parts[0], entry)
        if spec is None or spec.loader is None:
            raise Error(f"{path} is not a Python file")
        module = sys.modules[parts[0]] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return importlib.import_module(".".join(parts))


def _operator_in(module: ModuleType, attribute: str, where: str) -> Operator:
    found = {name: value for name, value in vars(module).items() if isinstance(value, Operator)}
    if attribute in found or (not attribute and len(set(found.values())) == 1):
        return found[attribute or next(iter(found))]
    if not found:
        raise Error(f'{where} has no kw.Operator; add `operator = kw.Operator("name")`')
    raise Error(f"name one of the operators in {where}: {', '.join(f'{where}:{n}' for n in found)}")


def _authors_frame(error: BaseException) -> traceback.FrameSummary | None:
    frames = traceback.extract_tb(error.__traceback__)
    library = str(Path(traceback.__file__).parent), str(_FRAMEWORK), "<"
    authors = [frame for frame in frames if not frame.filename.startswith(library)]
    outside = [frame for frame in authors if "site-packages" not in frame.filename]
    return (outside or authors or [None])[-1]  # type: ignore[list-item]


def _explain(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}"
    frame = _authors_frame(error)
    place = f"{frame.filename}, line {frame.lineno}: " if frame else ""
    kind = "" if isinstance(error, Error) else f"{type(error).__name__}: "
    mend = "; install it, or check the name" if isinstance(error, ModuleNotFoundError) else ""
    return f"{place}{kind}{' '.join(str(error).split())}{mend}"
