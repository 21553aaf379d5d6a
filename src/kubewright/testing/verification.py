"""`verify` as an assertion."""

import sys
import warnings
from collections.abc import Sequence

from kubewright.model.errors import Error
from kubewright.model.yaml import files_in
from kubewright.runtime.operator import Operator
from kubewright.testing.cluster import LocalCluster
from kubewright.testing.stand_in import StandIn, samples_folder, stand_ins_in
from kubewright.testing.verifier.harness import samples
from kubewright.testing.verifier.report import Report
from kubewright.testing.verifier.session import Session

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
