"""What all parts of the fake share: requests, refusals, pages and strictness."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kubewright.operators.cloudflare.api import Json


class Refusal(Exception):
    def __init__(self, status: int, code: int, message: str) -> None:
        self.status, self.errors = status, [{"code": code, "message": message}]


@dataclass
class Call:
    method: str
    steps: list[str]
    """Of the path, below the collection."""
    query: Mapping[str, str]
    body: Any


@dataclass
class Page:
    items: Sequence[Json]
    info: Json


def page_of(items: Sequence[Json], call: Call, usual: int, most: int, *filters: str) -> Page:
    only(call.query, "page", "per_page", *filters)
    number, size = int(call.query.get("page", 1)), min(int(call.query.get("per_page", usual)), most)
    shown = items[(number - 1) * size : number * size]
    info = {"page": number, "per_page": size, "count": len(shown), "total_count": len(items)}
    return Page(shown, info)


def only(data: Any, *known: str, required: Sequence[str] = ()) -> None:
    """The real service may ignore a misspelt key. A test must not."""
    if not isinstance(data, Mapping):
        raise Refusal(400, 1004, "expected an object")
    if wrong := (data.keys() - {*known, *required}) or (set(required) - data.keys()):
        raise Refusal(400, 1004, f"unknown or missing: {', '.join(sorted(wrong))}")


def no_route() -> Refusal:
    return Refusal(404, 7003, "no such route")
