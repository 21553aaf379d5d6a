"""A client that runs the functions of the `agent` package inside a cluster's pods.

Each call pipes the source of the function's module, and of those that it imports, into `python3` in
the pod, as `kubectl exec` would. So nothing is installed there, and the code always has the
operator's own version. The arguments and the result travel as JSON.
"""

import asyncio
import functools
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime, timedelta
from importlib.resources import files
from typing import Any, ParamSpec, TypeVar

import msgspec

import kubewright as kw
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.postgres import agent, names
from kubewright.operators.postgres.agent import (
    accounts,
    backups,
    config,
    import_checks,
    imports,
    leftover_wal,
    pooler,
    replica,
    repository,
    slots,
    standby,
    upgrade_needs,
    volume,
)
from kubewright.operators.postgres.agent import primary as primary_agent
from kubewright.operators.postgres.agent.databases import Database
from kubewright.operators.postgres.agent.import_order import Order
from kubewright.operators.postgres.catalog import Stanza
from kubewright.operators.postgres.clients.agent import (
    AgentClient,
    BackupProgress,
    ImportCheck,
    ImportProgress,
    PrimaryStatus,
    Slot,
    StandbyPosition,
    UpgradeNeeds,
    VolumePosition,
    VolumeUsage,
)

P = ParamSpec("P")
T = TypeVar("T")

RETRY_INTERVAL = timedelta(seconds=10)
CALL_TIMEOUT_SECONDS = 90
CONNECT_TIMEOUT_SECONDS = 15
"""A call that should be quick gets only this long, in case the pod's node has just died."""
MAX_ERROR_LENGTH = 600
LOG_LINES = 300

_LOGGED_ERROR = re.compile(
    r"(?:\b(?:FATAL|PANIC):  |^(?:pg_\w+|initdb): error: |^OSError: )"
    r"(?!the database system is|terminating|.*authentication|.*pg_hba.conf (?:entry|rejects))(.*)",
    re.MULTILINE,
)
"""This matches an error that stops a server, and not one that only turns a client away."""

_AGENT_IMPORT = re.compile(
    rf"^from ({re.escape(agent.__name__)}\S*) import (\([^)]*|.*)", re.MULTILINE
)

_PROGRAM = """
import json, sys, types
for name, source in json.loads({sources!r}).items():
    module = sys.modules[name] = types.ModuleType(name)
    package, _, last = name.rpartition(".")
    setattr(sys.modules.setdefault(package, types.ModuleType(package)), last, module)
    exec(compile(source, name, "exec"), vars(module))
try:
    json.dump(module.{function}(*json.loads({args!r}), **json.loads({kwargs!r})), sys.stdout)
except Exception as error:
    sys.exit(str(error) or repr(error))
"""


class PodExecClient:
    """The real `AgentClient`, which uses the `exec` subresource of each pod."""

    def __init__(self, ctx: kw.Context) -> None:
        self._ctx = ctx

    async def validate_config(self, member: Pod, parameters: dict[str, str], hba: list[str]) -> str:
        return await self._pgbackrest(member).call(str, config.validate, parameters, hba)

    async def validate_pooler_config(self, member: Pod, parameters: dict[str, str]) -> str:
        return await self._pgbackrest(member).call(str, pooler.validate, parameters)

    async def has_loaded_config(self, member: Pod, dynamic_config: dict[str, Any]) -> bool:
        return await self._postgres(member).call(bool, config.has_loaded, dynamic_config)

    async def reconcile_accounts(
        self, primary: Pod, roles: list[accounts.Role], databases: list[Database]
    ) -> str:
        return await self._postgres(primary).call(str, accounts.reconcile, roles, databases)

    async def read_primary_status(self, primary: Pod) -> PrimaryStatus:
        return await _quickly(
            primary, self._postgres(primary).call(PrimaryStatus, primary_agent.read_status)
        )

    async def read_standby_position(self, leader: Pod, original_host: str) -> StandbyPosition:
        call = self._postgres(leader).call(
            StandbyPosition, standby.read_position, names.REPLICATOR, original_host
        )
        return await _quickly(leader, call)

    async def read_slots(self, member: Pod) -> list[Slot]:
        return await _quickly(member, self._postgres(member).call(list[Slot], slots.read))

    async def read_upgrade_needs(self, primary: Pod) -> UpgradeNeeds:
        return await self._postgres(primary).call(UpgradeNeeds, upgrade_needs.read)

    async def read_last_error(self, member: Pod) -> str:
        container = names.POSTGRES_CONTAINER
        try:
            log = await _quickly(
                member, self._ctx.logs(member, container=container, tail=LOG_LINES)
            )
        except (kw.ApiError, kw.Unreachable) as error:
            message = f"cannot read the log of {member.metadata.name}: {error}"
            raise kw.Wait("PodUnreachable", message, RETRY_INTERVAL) from None
        errors: list[str] = _LOGGED_ERROR.findall(log)
        return errors[-1][:MAX_ERROR_LENGTH] if errors else ""

    async def read_usage(self, member: Pod) -> VolumeUsage:
        return await _quickly(member, self._pgbackrest(member).call(VolumeUsage, volume.read_usage))

    async def read_position(self, member: Pod) -> VolumePosition:
        return await self._pgbackrest(member).call(VolumePosition, volume.read_position)

    async def allow_start(self, member: Pod) -> None:
        await self._pgbackrest(member).call(type(None), volume.allow_start)

    async def begin_epoch(self, member: Pod, epoch: int, stanza: str) -> None:
        await self._pgbackrest(member).call(type(None), volume.begin_epoch, epoch, stanza)

    async def use_archive(self, member: Pod, position: int) -> float:
        return await self._postgres(member).call(float, replica.use_archive, position)

    async def try_replication(self, member: Pod, primary: Pod) -> str:
        address = primary.status.pod_ip
        return await self._postgres(member).call(
            str, replica.try_replication, address, names.REPLICATOR
        )

    async def keep_leftover_wal(self, member: Pod) -> None:
        await self._pgbackrest(member).call(type(None), leftover_wal.keep)

    async def archive_leftover_wal(self, member: Pod, stanza: str, missing: list[list[str]]) -> int:
        return await self._pgbackrest(member).call(int, leftover_wal.archive, stanza, missing)

    async def free_space(self, member: Pod, stanza: str) -> None:
        await self._pgbackrest(member).call(type(None), leftover_wal.free_space, stanza)

    async def remove_archived_wal(self, primary: Pod) -> None:
        await self._postgres(primary).call(type(None), primary_agent.remove_archived_wal)

    async def advance_wal(self, primary: Pod) -> None:
        await _quickly(primary, self._postgres(primary).call(type(None), primary_agent.advance_wal))

    async def archive_wal(self, primary: Pod, after: datetime | None) -> None:
        timestamp = after.isoformat() if after else None
        await self._postgres(primary).call(type(None), primary_agent.archive_wal, timestamp)

    async def count_repositories(self, member: Pod) -> int:
        return await self._pgbackrest(member).call(int, volume.count_repositories)

    async def read_catalog(
        self, repository_pod: Pod, stanza: str, wal: repository.Detail, repo: int = repository.MAIN
    ) -> list[Stanza]:
        return await self._pgbackrest(repository_pod).call(
            list[Stanza], repository.read_catalog, stanza, wal, repo
        )

    async def create_stanza(self, repository_pod: Pod, stanza: str, host: str) -> None:
        await self._pgbackrest(repository_pod).call(type(None), backups.create_stanza, stanza, host)

    async def find_damage(self, repository_pod: Pod, stanza: str, label: str) -> str:
        return await self._pgbackrest(repository_pod).call(
            str, repository.find_damage, stanza, label
        )

    async def ensure_backup(
        self,
        repository_pod: Pod,
        stanza: str,
        host: str,
        type: str,
        id: str,
        name: str = "",
        repo: int = repository.MAIN,
    ) -> BackupProgress:
        return await self._pgbackrest(repository_pod).call(
            BackupProgress, backups.ensure_backup, stanza, host, type, id, name, repo
        )

    async def check_import(self, primary: Pod, order: Order) -> ImportCheck:
        return await self._pgbackrest(primary).call(ImportCheck, import_checks.check, order)

    async def advance_import(self, primary: Pod, order: Order) -> ImportProgress:
        return await self._pgbackrest(primary).call(ImportProgress, imports.advance, order)

    async def cancel_import(self, primary: Pod, order: Order) -> None:
        await self._pgbackrest(primary).call(type(None), imports.cancel, order)

    def _postgres(self, member: Pod) -> "_Container":
        return _Container(self._ctx, member, names.POSTGRES_CONTAINER)

    def _pgbackrest(self, pod: Pod) -> "_Container":
        return _Container(self._ctx, pod, names.PGBACKREST_CONTAINER)


class _Container:
    """One container of a pod, in which agent functions can be run."""

    def __init__(self, ctx: kw.Context, pod: Pod, name: str) -> None:
        self._ctx = ctx
        self._pod = pod
        self._name = name

    async def call(
        self, result_type: type[T], function: Callable[P, object], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run an agent function, and decode what it returns."""
        script = script_for(function, *args, **kwargs).encode()
        pod_name = self._pod.metadata.name
        command = ["timeout", str(CALL_TIMEOUT_SECONDS), "python3", "-I", "-"]
        try:
            result = await self._ctx.exec(self._pod, command, container=self._name, stdin=script)
        except (kw.ApiError, kw.Unreachable) as error:
            message = f"cannot run a command in {pod_name}: {error}"
            raise kw.Wait("PodUnreachable", message, RETRY_INTERVAL) from None
        if result.returncode:
            stderr = " ".join(result.stderr.decode(errors="replace").split())
            detail = stderr[-MAX_ERROR_LENGTH:] or "it timed out"
            message = f"{function.__name__} failed in {pod_name}: {detail}"
            raise kw.Wait("CommandFailed", message, RETRY_INTERVAL)
        return msgspec.json.decode(result.stdout, type=result_type)


async def _quickly(pod: Pod, call: Awaitable[T]) -> T:
    try:
        return await asyncio.wait_for(call, CONNECT_TIMEOUT_SECONDS)
    except TimeoutError:
        message = f"{pod.metadata.name} does not answer"
        raise kw.Wait("PodUnreachable", message, RETRY_INTERVAL) from None


def script_for(function: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> str:
    """Return a Python program that calls an agent function and prints its result as JSON."""
    return _PROGRAM.format(
        sources=json.dumps(_read_sources(function.__module__)),
        function=function.__name__,
        args=json.dumps(args),
        kwargs=json.dumps(kwargs),
    )


@functools.cache
def _read_sources(module: str) -> dict[str, str]:
    """Return the source of an agent module by its name, after those of the ones that it imports."""
    source = (files(agent) / f"{module.rpartition('.')[2]}.py").read_text()
    sources: dict[str, str] = {}
    for origin, imported in _AGENT_IMPORT.findall(source):
        if origin == agent.__name__:
            for name in re.findall(r"\w+", imported):
                sources |= _read_sources(f"{origin}.{name}")
        else:
            sources |= _read_sources(origin)
    return sources | {module: source}


@kw.provider
async def agent_client(ctx: kw.Context) -> AsyncIterator[AgentClient]:
    yield PodExecClient(ctx)
