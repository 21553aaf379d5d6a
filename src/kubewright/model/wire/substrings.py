"""Finds where any of many strings occur in a text, in time linear in the text and the strings."""

import heapq
from array import array
from collections.abc import Collection
from typing import NamedTuple

SHORT_TEXT = 2048
"""Up to this length, a text is first searched for each pattern in turn."""
FEW_PATTERNS = 64
"""A longer text is first searched for only this many of the longest patterns."""


class Span(NamedTuple):
    """The characters of a text from `start` up to, and not including, `end`."""

    start: int
    end: int


def covered_spans(text: str, patterns: Collection[str]) -> list[Span]:
    """Return the parts of `text` that the patterns cover, in order. Overlapping ones are joined."""
    candidates = _candidates(text, patterns)
    if not candidates:
        return []
    automaton = _Automaton(candidates)
    spans: list[Span] = []
    state = 0
    for end, char in enumerate(text, 1):
        state = automaton.advance(state, char)
        length = automaton.longest_match[state]
        if length:
            start = end - length
            while spans and spans[-1].end > start:
                start = min(start, spans.pop().start)
            spans.append(Span(start, end))
    return spans


def _candidates(text: str, patterns: Collection[str]) -> list[str]:
    """Rule patterns out with `in`, which is far quicker than the automaton.

    Each such test reads the whole text, so a long text gets only a fixed number of them.
    """
    fitting = [pattern for pattern in patterns if 0 < len(pattern) <= len(text)]
    if len(text) <= SHORT_TEXT:
        return [pattern for pattern in fitting if pattern in text]
    longest = heapq.nlargest(FEW_PATTERNS, fitting, key=len)
    absent = {pattern for pattern in longest if pattern not in text}
    return [pattern for pattern in fitting if pattern not in absent]


class _Automaton:
    """An Aho-Corasick automaton, whose states are the prefixes of the patterns. State 0 is empty.

    A Secret can make a million states, so they are kept in flat arrays. Most have one successor,
    which gets the next number. Only the other edges go into a dict.
    """

    def __init__(self, patterns: list[str]) -> None:
        self._char_to_next = [""]
        self._branches: dict[tuple[int, str], int] = {}
        self.longest_match = array("i", [0])
        """For each state, the length of the longest pattern that it ends with."""
        for pattern in patterns:
            self._insert(pattern)
        self._fallback = array("i", [0]) * len(self.longest_match)
        """For each state, its longest proper suffix that is a state too."""
        self._link(patterns)

    def advance(self, state: int, char: str) -> int:
        """Return the state after reading one more character."""
        while True:
            child = self._child(state, char)
            if child or not state:
                return child
            state = self._fallback[state]

    def _child(self, state: int, char: str) -> int:
        if self._char_to_next[state] == char:
            return state + 1
        return self._branches.get((state, char), 0)

    def _insert(self, pattern: str) -> None:
        state = 0
        for char in pattern:
            child = self._child(state, char)
            if not child:
                child = len(self._char_to_next)
                if child == state + 1:
                    self._char_to_next[state] = char
                else:
                    self._branches[state, char] = child
                self._char_to_next.append("")
                self.longest_match.append(0)
            state = child
        self.longest_match[state] = len(pattern)

    def _link(self, patterns: list[str]) -> None:
        """Set the fallbacks one depth at a time, since each depends on those of shorter states."""
        unfinished = sorted(patterns, key=len, reverse=True)
        states = [0] * len(unfinished)
        for depth in range(len(unfinished[0])):
            while len(unfinished[-1]) <= depth:
                unfinished.pop()
            for index, pattern in enumerate(unfinished):
                parent = states[index]
                state = self._child(parent, pattern[depth])
                states[index] = state
                if parent:
                    self._fallback[state] = self.advance(self._fallback[parent], pattern[depth])
                if not self.longest_match[state]:
                    self.longest_match[state] = self.longest_match[self._fallback[state]]
