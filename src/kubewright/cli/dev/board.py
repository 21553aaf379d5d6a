"""The table of objects and their conditions, kept up to date by watches."""

import asyncio
import contextlib

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from kubewright.client.client import Client
from kubewright.client.rest.endpoint import ALL_NAMESPACES
from kubewright.model.errors import Error
from kubewright.model.readiness import conditions_of
from kubewright.model.resource import Resource

MAX_ROWS = 30
_COLOURS = {"True": "green", "False": "yellow"}


class Board:
    """On a terminal it is redrawn in place; otherwise it is printed again when it changes."""

    def __init__(self, client: Client) -> None:
        self._client, self._console = client, Console(highlight=False)
        self._notes = self._console if self._console.is_terminal else Console(stderr=True)
        self._rows: dict[tuple[str, str, str], tuple[str, ...]] = {}
        self._changed = asyncio.Event()
        self._watches: dict[tuple[str, str], asyncio.Task[None]] = {}
        if not self._console.is_terminal:
            self._console.width = 200

    def note(self, text: str, style: str = "") -> None:
        self._notes.print(Text(text, style), soft_wrap=True)

    def show(self, kinds: list[tuple[str, str]]) -> None:
        for kind in self._watches.keys() - set(kinds):
            self._watches.pop(kind).cancel()
        for kind in set(kinds) - self._watches.keys():
            self._watches[kind] = asyncio.create_task(self._watch(*kind))

    async def run(self) -> None:
        live = (
            Live(console=self._console, auto_refresh=False) if self._console.is_terminal else None
        )
        try:
            with live or contextlib.nullcontext():
                while await self._changed.wait():
                    self._changed.clear()
                    if live:
                        live.update(self._table(), refresh=True)
                    else:
                        self._console.print(self._table())
                    await asyncio.sleep(0.1)
        finally:
            self.show([])

    async def _watch(self, api_version: str, kind: str) -> None:
        while True:
            try:
                with contextlib.suppress(Error):
                    cls = await self._client.kind(api_version, kind)
                    watch = self._client.watch(
                        cls, namespace=ALL_NAMESPACES, on_error=lambda _: None
                    )
                    async with contextlib.aclosing(watch):
                        async for event in watch:
                            self._update(event.object, event.type == "DELETED")
            finally:
                self._rows = {key: row for key, row in self._rows.items() if key[0] != kind}
            await asyncio.sleep(1)

    def _update(self, obj: Resource, gone: bool) -> None:
        key = obj.kind, obj.metadata.namespace, obj.metadata.name
        before = self._rows.pop(key, None)
        if not gone:
            self._rows[key] = _cells(obj)
        if self._rows.get(key) != before:
            self._changed.set()

    def _table(self) -> Table:
        headings = "KIND", "NAMESPACE", "NAME", "READY", "REASON", "MESSAGE", "CONDITIONS"
        table = Table(*headings, box=None, pad_edge=False, caption_justify="left")
        # What is not ready comes first, so that it is what remains when the table is cut.
        rows = sorted(self._rows.items(), key=lambda row: (row[1][0] == "True", row[0]))
        for key, (ready, *rest) in sorted(rows[:MAX_ROWS]):
            table.add_row(*map(Text, key), Text(ready, _COLOURS.get(ready, "")), *map(Text, rest))
        if len(rows) > MAX_ROWS:
            table.caption = f"and {len(rows) - MAX_ROWS} more"
        return table


def _cells(obj: Resource) -> tuple[str, ...]:
    conditions = {str(c.get("type")): c for c in conditions_of(obj.to_dict())}
    ready = conditions.pop("Ready", {})
    others = " ".join(f"{type}={condition.get('status')}" for type, condition in conditions.items())
    reason = "Deleting" if obj.metadata.deletion_timestamp else ready.get("reason", "")
    message = " ".join(str(ready.get("message", "")).split())[:200]
    return str(ready.get("status", "-")), str(reason), message, others
