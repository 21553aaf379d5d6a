"""The values of Secrets are hidden in every form, in time linear in the input."""

import base64
import json
import sys
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubewright.model.wire import substrings
from kubewright.model.wire.redact import Redactor


def redactor(*values):
    redact = Redactor()
    redact.learn({"stringData": dict(enumerate(values))})
    return redact


@given(st.text("ab", max_size=60), st.sets(st.text("abc", max_size=7), max_size=12), st.booleans())
def test_every_occurrence_is_covered_and_nothing_else(text, patterns, is_long):
    text += "." * substrings.SHORT_TEXT if is_long else ""
    expected = {
        start + offset
        for pattern in patterns
        for start in range(60)
        if text.startswith(pattern, start)
        for offset in range(len(pattern))
    }
    spans = substrings.covered_spans(text, patterns)
    assert [index for span in spans for index in range(*span)] == sorted(expected)


def test_overlapping_values_are_hidden_whole():
    assert redactor("open-sesame", "sesame-seed")("<open-sesame-seed>") == "<***>"


def test_a_value_is_hidden_in_each_of_its_forms():
    value = 'päss "word"/1'
    forms = [value, json.dumps(value)[1:-1], repr(value.encode())[2:-1], quote(value, safe="")]
    forms.append(base64.b64encode(value.encode()).decode())
    assert redactor(value)(" ".join(forms)) == "*** *** *** *** ***"


def test_a_value_that_is_learnt_later_is_hidden_too():
    redact = redactor("first-value")
    assert redact("first-value later-value") == "*** later-value"
    redact.learn({"stringData": {"key": "later-value"}})
    assert redact("first-value later-value") == "*** ***"


def test_each_line_of_a_large_secret_is_hidden_in_a_large_message():
    lines = [f"user{n:05}:{n * 7919:012x}" for n in range(10_000)]
    message = "".join(f"{line[:9]} has {line};" for line in lines)
    assert redactor("\n".join(lines))(message) == "".join(f"{line[:9]} has ***;" for line in lines)


def steps_to_search(text, patterns):
    """Count each line of Python that runs, and each character that `in` may have to read."""
    steps = 0

    class Counted(str):
        def __contains__(self, pattern):
            nonlocal steps
            steps += len(self)
            return super().__contains__(pattern)

    def trace(frame, event, argument):
        nonlocal steps
        steps += 1
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        assert substrings.covered_spans(Counted(text), patterns)
    finally:
        sys.settrace(earlier)
    return steps


@pytest.mark.parametrize(
    "case",
    [
        lambda n: ("".join(f"{i:08} " for i in range(n)), [f"{2 * i:08} " for i in range(n)]),
        lambda n: ("a" * 10 * n, ["aaaa", "a" * n, "a" * 2 * n + "b"]),
    ],
    ids=["many", "repetitive"],
)
def test_ten_times_the_input_takes_ten_times_the_steps(case):
    assert steps_to_search(*case(3000)) < 12 * steps_to_search(*case(300))
