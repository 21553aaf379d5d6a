"""The few lines of log that a finding shows are messages, not stack frames."""

import traceback

from kubewright.testing.verifier.cases.evidence import _messages


def test_of_a_python_traceback_only_the_heading_and_the_exception_are_shown():
    try:
        {}["password"]
    except KeyError:
        trace = traceback.format_exc().splitlines()
    log = ["applied:", "    replicas: 1", "", *trace, "    an indented message"]
    assert _messages(log) == [
        "applied:",
        "    replicas: 1",
        "Traceback (most recent call last):",
        "KeyError: 'password'",
        "    an indented message",
    ]
