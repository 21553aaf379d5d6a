"""A client that runs the functions of the `agent` package inside a cluster's pods.

Each call pipes the source of the function's module into `python3` in the pod, as `kubectl exec`
would. So nothing is installed there, and the code always has the operator's own version. The
arguments and the result travel as JSON.

The repository is pgBackRest's store of backups and archived WAL. A stanza is one cluster's part of
it, and the catalog is the list of what it holds.
"""

import functools
import json
from collections.abc import AsyncIterator, Callable
from datetime import datetime, timedelta
from importlib.resources import files
from typing import Any, ParamSpec, Protocol, TypeVar

import msgspec

import kubewright as kw
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.postgres.agent import accounts, archiver, config, repository
from kubewright.operators.postgres.catalog import Backup, Stanza

P = ParamSpec("P")
T = TypeVar("T")

RETRY_INTERVAL = timedelta(seconds=10)
CALL_TIMEOUT_SECONDS = 90
MAX_ERROR_LENGTH = 600

_CALL_TEMPLATE = """
import json, sys
try:
    json.dump({function}(*json.loads({args!r}), **json.loads({kwargs!r})), sys.stdout)
except Exception as error:
    sys.exit(str(error) or repr(error))
"""


class ArchiverStatus(msgspec.Struct):
    """The state of WAL archiving on a primary."""

    stuck_segment: str = ""
    """The oldest WAL segment that cannot be archived. It is empty while archiving works."""
    oldest_lsn: int = 0
    """The start of the oldest WAL that the primary still has, and so can stream to a replica."""


class BackupProgress(msgspec.Struct):
    """How far one backup is."""

    backup: Backup | None = None
    """The backup, once it has finished."""
    failures: int = 0
    """How many attempts have failed."""
    error: str = ""
    """Why the last of them failed."""


class AgentClient(Protocol):
    """What the operator does inside pods. A call that cannot be completed raises `kw.Wait`."""

    async def validate_config(self, member: Pod, parameters: dict[str, str], hba: list[str]) -> str:
        """Return PostgreSQL's error for these parameters and pg_hba lines, or "" if it has none."""

    async def has_loaded_config(self, member: Pod, dynamic_config: dict[str, Any]) -> bool:
        """Tell whether Patroni has written this configuration to PostgreSQL's files."""

    async def reconcile_accounts(
        self, primary: Pod, roles: list[accounts.Role], databases: list[accounts.Database]
    ) -> str:
        """Create and update these roles and databases. Return PostgreSQL's errors, or ""."""

    async def read_archiver_status(self, primary: Pod) -> ArchiverStatus:
        """Return the state of WAL archiving."""

    async def archive_wal(self, primary: Pod, after: datetime | None) -> None:
        """Archive all commits so far, and one more that is later than `after`."""

    async def read_catalog(self, repository_pod: Pod, stanza: str, with_wal: bool) -> list[Stanza]:
        """Return one stanza, or all for "". `with_wal` adds the timelines and the WAL ranges."""

    async def ensure_backup(
        self, repository_pod: Pod, stanza: str, host: str, type: str, id: str, name: str = ""
    ) -> BackupProgress:
        """Start the backup with this id from the primary at `host`, unless it is running or done.

        The backup goes on in the background. `name` is that of its PostgresBackup, if it has one.
        """


class PodExecClient:
    """The real `AgentClient`, which uses the `exec` subresource of each pod."""

    def __init__(self, ctx: kw.Context) -> None:
        self._ctx = ctx

    async def validate_config(self, member: Pod, parameters: dict[str, str], hba: list[str]) -> str:
        return await self._call(member, str, config.validate, parameters, hba)

    async def has_loaded_config(self, member: Pod, dynamic_config: dict[str, Any]) -> bool:
        return await self._call(member, bool, config.has_loaded, dynamic_config)

    async def reconcile_accounts(
        self, primary: Pod, roles: list[accounts.Role], databases: list[accounts.Database]
    ) -> str:
        return await self._call(primary, str, accounts.reconcile, roles, databases)

    async def read_archiver_status(self, primary: Pod) -> ArchiverStatus:
        return await self._call(primary, ArchiverStatus, archiver.read_status)

    async def archive_wal(self, primary: Pod, after: datetime | None) -> None:
        timestamp = after.isoformat() if after else None
        await self._call(primary, type(None), archiver.archive_wal, timestamp)

    async def read_catalog(self, repository_pod: Pod, stanza: str, with_wal: bool) -> list[Stanza]:
        return await self._call(
            repository_pod, list[Stanza], repository.read_catalog, stanza, with_wal
        )

    async def ensure_backup(
        self, repository_pod: Pod, stanza: str, host: str, type: str, id: str, name: str = ""
    ) -> BackupProgress:
        return await self._call(
            repository_pod, BackupProgress, repository.ensure_backup, stanza, host, type, id, name
        )

    async def _call(
        self,
        pod: Pod,
        result_type: type[T],
        function: Callable[P, object],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run an agent function in the pod's first container, and decode what it returns."""
        name = pod.metadata.name
        script = script_for(function, *args, **kwargs)
        command = ["timeout", str(CALL_TIMEOUT_SECONDS), "python3", "-I", "-"]
        container = pod.spec.containers[0].name
        try:
            result = await self._ctx.exec(pod, command, container=container, stdin=script.encode())
        except (kw.ApiError, kw.Unreachable) as error:
            message = f"cannot run a command in {name}: {error}"
            raise kw.Wait("PodUnreachable", message, RETRY_INTERVAL) from None
        if result.returncode:
            stderr = " ".join(result.stderr.decode(errors="replace").split())
            detail = stderr[-MAX_ERROR_LENGTH:] or "it timed out"
            message = f"{function.__name__} failed in {name}: {detail}"
            raise kw.Wait("CommandFailed", message, RETRY_INTERVAL)
        return msgspec.json.decode(result.stdout, type=result_type)


def script_for(function: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> str:
    """Return a Python program that calls an agent function and prints its result as JSON."""
    call = _CALL_TEMPLATE.format(
        function=function.__name__, args=json.dumps(args), kwargs=json.dumps(kwargs)
    )
    return _read_source(function.__module__) + call


@functools.cache
def _read_source(module: str) -> str:
    package, _, name = module.rpartition(".")
    return (files(package) / f"{name}.py").read_text()


@kw.provider
async def agent_client(ctx: kw.Context) -> AsyncIterator[AgentClient]:
    yield PodExecClient(ctx)
