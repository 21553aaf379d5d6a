"""Calls to the functions in `agent/`. Each script is sent with its call, so none is ever old."""

import functools
import json
from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from importlib.resources import files
from typing import Any, TypeVar

import msgspec

import kubewright as kw
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.postgres.catalog import Backup, Stanza

T = TypeVar("T")
RETRY = timedelta(seconds=10)

_CALL = """
import json, sys
try:
    json.dump({function}(*json.loads({arguments!r})), sys.stdout)
except Exception as error:
    sys.exit(str(error) or repr(error))
"""


class Vitals(msgspec.Struct):
    """Of a primary."""

    unarchived: str = ""
    """The WAL file that it cannot archive."""
    oldest_lsn: int = 0
    """It has no WAL from before this."""


class Progress(msgspec.Struct):
    """Of one backup."""

    backup: Backup | None = None
    failures: int = 0
    error: str = ""
    """Why the last attempt failed."""


class Agent:
    def __init__(self, ctx: kw.Context) -> None:
        self._ctx = ctx

    async def refusal(self, member: Pod, parameters: dict[str, str], hba: list[str]) -> str:
        """What PostgreSQL has against these, if anything."""
        return await self._run(member, "config.refusal", str, parameters, hba)

    async def has_loaded(self, member: Pod, config: dict[str, Any]) -> bool:
        return await self._run(member, "config.has_loaded", bool, config)

    async def set_accounts(self, primary: Pod, users: list[Any], databases: list[Any]) -> str:
        """Make them so, and return what PostgreSQL refused, if anything."""
        return await self._run(primary, "accounts.converge", str, users, databases)

    async def vitals(self, primary: Pod) -> Vitals:
        return await self._run(primary, "archiver.vitals", Vitals)

    async def flush(self, primary: Pod, time: datetime | None) -> None:
        """Get all that was committed into the archive, and one commit that is later than `time`."""
        await self._run(primary, "archiver.flush", bool, time and time.isoformat())

    async def catalog(self, repository: Pod, stanza: str, histories: bool) -> list[Stanza]:
        """Of one stanza, or with "" of all."""
        return await self._run(repository, "repository.catalog", list[Stanza], stanza, histories)

    async def back_up(
        self, repository: Pod, stanza: str, primary: str, type: str, id: str, name: str = ""
    ) -> Progress:
        """See to it that the backup with this id is taken, once. It goes on by itself."""
        arguments = stanza, primary, type, id, name
        return await self._run(repository, "repository.back_up", Progress, *arguments)

    async def _run(self, pod: Pod, what: str, result: type[T], *arguments: object) -> T:
        module, _, function = what.partition(".")
        script = _source(module) + _CALL.format(function=function, arguments=json.dumps(arguments))
        command, container = ["timeout", "90", "python3", "-I", "-"], pod.spec.containers[0].name
        try:
            done = await self._ctx.exec(pod, command, container=container, stdin=script.encode())
        except (kw.ApiError, kw.Unreachable) as error:
            raise kw.Wait("PodUnreachable", f"{pod.metadata.name}: {error}", RETRY) from None
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())[-600:] or "it timed out"
            raise kw.Wait("CommandFailed", f"{function} in {pod.metadata.name}: {said}", RETRY)
        return msgspec.json.decode(done.stdout, type=result)


@functools.cache
def _source(module: str) -> str:
    return (files("kubewright.operators.postgres.agent") / f"{module}.py").read_text()


@kw.provider
async def agent(ctx: kw.Context) -> AsyncIterator[Agent]:
    yield Agent(ctx)
