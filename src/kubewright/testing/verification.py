"""`verify` as an assertion, and the files that it uses when it is given none."""

import importlib.util
import inspect
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from kubewright.model.errors import Error
from kubewright.model.yaml import files_in
from kubewright.runtime.operator import Operator
from kubewright.testing.cluster import LocalCluster
from kubewright.testing.verifier import samples
from kubewright.testing.verifier.report import Report
from kubewright.testing.verifier.session import Session
from kubewright.testing.verifier.stand_in import StandIn

CHANGES = 20


def verify(
    operator: Operator,
    *objects: samples.Source,
    stand_ins: Sequence[type[StandIn]] | None = None,
    only: Sequence[str] = (),
    ignore: Sequence[str] = (),
    changes: int = CHANGES,
    thorough: bool = False,
    first: bool = False,
    cluster: LocalCluster | None = None,
) -> Report:
    """Fail, with the report, if `kubewright verify` has a finding. Call it from a plain `def`.

    Args:
        objects: Files, folders or objects. The default is the operator's `samples/`.
        stand_ins: The default is those in `samples/stand_ins.py`.
        cluster: One that is used for nothing else. By default a new one is started.
    """
    __tracebackhide__ = True
    if isinstance(only, str) or isinstance(ignore, str):
        raise Error("only= and ignore= take lists of strings")
    folder = samples_folder(operator)
    if stand_ins is None:
        stand_ins, ignored = stand_ins_in(folder / "stand_ins.py") if folder else ([], [])
        ignore = [*ignore, *ignored]
    documents = samples.read(objects or (files_in(folder) if folder else ()))
    options = only, ignore, changes, thorough, first
    report = Session(operator, documents, stand_ins, *options, print, _warn).run(cluster)
    for finding in report.findings:
        finding.replay = f'add only=["{finding.case}"] to this call'
    if report.findings:
        raise Findings(report, with_writes=bool(only))
    return report


class Findings(AssertionError):
    def __init__(self, report: Report, with_writes: bool) -> None:
        super().__init__(f"\n{report.text(with_writes)}")
        self.report = report


def _warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)
    warnings.warn(text, stacklevel=1)


def samples_folder(operator: Operator) -> Path | None:
    """`samples/`, beside the operator's module or else at its project's root."""
    source = operator.source
    if source is None and operator.reconcilers:
        module = inspect.getmodule(operator.reconcilers[0].function)
        source = Path(module.__file__) if module and module.__file__ else None
    for folder in source.parents if source else ():
        if (folder / "samples").is_dir():
            return folder / "samples"
        if not (folder / "__init__.py").exists() and folder.name != "src":
            break
    return None


def stand_ins_in(path: Path) -> tuple[list[type[StandIn]], list[str]]:
    """A file's stand-ins, of which the last for each provider counts; and its `IGNORE`."""
    spec = importlib.util.spec_from_file_location("_kubewright_stand_ins", path)
    if spec is None or spec.loader is None or not path.is_file():
        return [], []
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise Error(f"cannot import {path}: {type(error).__name__}: {error}") from None
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    found = [cls for cls in classes if issubclass(cls, StandIn) and cls is not StandIn]
    return list({cls.provider: cls for cls in found}.values()), list(vars(module).get("IGNORE", ()))
