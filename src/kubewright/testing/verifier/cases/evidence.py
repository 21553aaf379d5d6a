"""Completes a finding with what its run shows: the case, the request, the log and the writes."""

import re

import msgspec

from kubewright.testing.verifier.harness.record import RunRecord
from kubewright.testing.verifier.oracle.redaction import log_redactor_for
from kubewright.testing.verifier.protocol import Operation
from kubewright.testing.verifier.report import Finding

MAX_OPERATIONS_LISTED = 200
LOG_LINES_AROUND = 5
"""A finding shows so many lines of the log before its request, and as many after it."""
MAX_LOG_LINE_LENGTH = 240
_MAIN_KEYS_OF_AN_ENTRY = "level", "severity", "msg", "message", "error", "err"
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_GO_STACK_FRAME = re.compile(r"\t\S+\.(go|s):\d+.*|[\w./-]+\.[\w.()*\[\]-]+")
"""Go's loggers print a stack under each error, which would crowd out the messages."""
_PYTHON_STACK_FRAME = re.compile(r'  File ".+", line \d+.*')
_PYTHON_SOURCE_INDENT = "    "


def with_case(
    finding: Finding, record: RunRecord, check: str, description: str, case_id: str
) -> Finding:
    """Fill in which case a finding comes from, and the evidence from its run. Return it."""
    finding.check = check
    finding.step = description
    finding.case = case_id
    finding.writes = _list_operations(record)
    operation = _responsible_operation(finding, record)
    if operation and operation.request:
        finding.request = f"{operation.request} ({operation})"
    finding.log = _log_around(record, operation.log_position if operation else len(record.log))
    if finding.line and not finding.line.file:  # The source of a program is not known.
        finding.line = None
    return finding


def _responsible_operation(finding: Finding, record: RunRecord) -> Operation | None:
    """Return the operation from which the finding has its line. Several may have an equal one."""
    operations = [*record.injected.values(), *(item.operation for item in record.operations)]
    return next((item for item in operations if item.line and item.line is finding.line), None)


def _log_around(record: RunRecord, position: int) -> list[str]:
    before = _messages(record.log[:position])
    after = _messages(record.log[position:])
    redact = log_redactor_for(record)
    shown = [*before[-LOG_LINES_AROUND:], *after[:LOG_LINES_AROUND]]
    return [redact(_readable(line))[:MAX_LOG_LINE_LENGTH] for line in shown]


def _readable(line: str) -> str:
    """Return a line without colours. Of a line in JSON, return the level, message and error."""
    try:
        entry = msgspec.json.decode(line, type=dict)
    except msgspec.DecodeError:
        return _COLOUR.sub("", line)
    parts = [str(entry[key]) for key in _MAIN_KEYS_OF_AN_ENTRY if key in entry]
    return ": ".join(parts).replace("\n", " ") if len(parts) > 1 else line


def _messages(log: list[str]) -> list[str]:
    """Return the lines of a log, without the blank ones and without stack frames."""
    messages = []
    is_python_frame = False
    for line in log:
        is_source = is_python_frame and line.startswith(_PYTHON_SOURCE_INDENT)
        is_python_frame = is_source or bool(_PYTHON_STACK_FRAME.fullmatch(line))
        if line.strip() and not is_python_frame and not _GO_STACK_FRAME.fullmatch(line):
            messages.append(line)
    return messages


def _list_operations(record: RunRecord) -> list[str]:
    lines = []
    # A retry has the same point as the operation that failed, so each point is marked only once.
    unmarked = set(record.injected)
    for point, operation in record.operations:
        if not operation.may_have_effect and point not in record.injected:
            continue
        text = f"{point.step}: {operation}"
        if operation.line and operation.line.file:
            text += f" (line {operation.line.number})"
        if point in unmarked:
            text += "  <- the fault"
            unmarked.remove(point)
        lines.append(text)
    return lines[:MAX_OPERATIONS_LISTED]
