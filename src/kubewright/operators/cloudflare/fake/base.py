"""What all parts of the fake share: requests, errors, paging, and the checking of keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kubewright.operators.cloudflare.client.api import Json


class Refusal(Exception):
    """An error reply, with its HTTP status and Cloudflare's own error code."""

    def __init__(self, status: int, code: int, message: str) -> None:
        self.status = status
        self.errors = [{"code": code, "message": message}]


@dataclass
class Call:
    """A request, as one part of the fake receives it."""

    method: str
    segments: list[str]
    """The segments of the path that come after the part's own prefix."""
    query: Mapping[str, str]
    body: Any


@dataclass
class Page:
    """One page of a list, with the `result_info` that describes it."""

    items: Sequence[Json]
    info: Json


def page_of(
    items: Sequence[Json], call: Call, default_size: int, max_size: int, *filters: str
) -> Page:
    """Return the page that a request asks for. `filters` are its other allowed query parameters."""
    check_keys(call.query, "page", "per_page", *filters)
    number = int(call.query.get("page", 1))
    size = min(int(call.query.get("per_page", default_size)), max_size)
    shown = items[(number - 1) * size : number * size]
    info = {"page": number, "per_page": size, "count": len(shown), "total_count": len(items)}
    return Page(shown, info)


def check_keys(data: Any, *optional: str, required: Sequence[str] = ()) -> None:
    """Refuse unknown and missing keys. The real service may ignore a typo, but a test must not."""
    if not isinstance(data, Mapping):
        raise Refusal(400, 1004, "expected an object")
    unknown = data.keys() - {*optional, *required}
    missing = set(required) - data.keys()
    if unknown or missing:
        raise Refusal(400, 1004, f"unknown or missing: {', '.join(sorted(unknown | missing))}")


def no_route() -> Refusal:
    return Refusal(404, 7003, "no such route")
