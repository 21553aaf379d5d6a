"""One session of `dev`: it installs and starts the operator, and does so again after each save.

The operator runs as a child process, through `kubewright run`. If a saved file has a mistake, the
last good version keeps running.
"""

import asyncio
import contextlib
import shlex
import signal
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from kubewright.cli.commands.dev.display import Display
from kubewright.cli.commands.dev.inspection import PYTHON_COMMAND, OperatorInfo, inspect_operator
from kubewright.client.client import Client, rest_client_of
from kubewright.client.errors import ApiError
from kubewright.manifests import cluster as manifests
from kubewright.model import yaml
from kubewright.model.codec import Json
from kubewright.model.errors import Error
from kubewright.model.resource import Resource
from kubewright.testing import LocalCluster
from kubewright.testing.workspace import Workspace

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
WATCHED_FILE_PATTERNS = ("*.py", "*.y*ml", "*.json")

# These are in seconds.
FILE_POLL_INTERVAL = 0.25
OPERATOR_STOP_TIMEOUT = 6
WEBHOOK_START_TIMEOUT = 20
WEBHOOK_POLL_INTERVAL = 0.2


@dataclass(frozen=True)
class SessionConfig:
    """What a session runs, and on which cluster."""

    target: str | None
    sample_paths: list[Path]
    """The files and folders that were given with -f."""
    kubeconfig: Path | None
    context: str | None = None
    local_cluster: LocalCluster | None = None
    """It is None if the session uses a cluster of the user's own."""
    webhook_url: str = ""
    """The URL at which the API server calls the operator's webhooks. Empty if none are served."""


class FileVersion(NamedTuple):
    """A file as it was last saved."""

    path: Path
    modified_ns: int


class Session:
    """Runs the operator until a signal arrives, and then removes what it installed."""

    _client: Client
    _display: Display

    def __init__(self, config: SessionConfig, workspace: Workspace) -> None:
        self._config = config
        self._workspace = workspace
        self._process: subprocess.Popen[bytes] | None = None
        self._installed: dict[str, Resource] = {}
        """What was installed for the operator, by UID. CRDs are never removed, so are not here."""
        self._applied_samples: list[Json] = []

    async def run(self, info: OperatorInfo) -> None:
        task = asyncio.current_task()
        assert task
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        async with Client(self._config.kubeconfig, self._config.context) as client:
            self._client = client
            self._display = Display(client)
            drawing = asyncio.create_task(self._display.run())
            try:
                await self._run_and_reload(info)
            except asyncio.CancelledError:
                task.uncancel()
            finally:
                drawing.cancel()
                await asyncio.wait([drawing])
                await self._stop_operator()
                if self._config.local_cluster is None:  # A local cluster is deleted as a whole.
                    await self._uninstall(list(self._installed))

    async def _run_and_reload(self, info: OperatorInfo) -> None:
        known_files = self._file_versions(info)
        self._print_greeting()
        await self._restart_operator(info)
        await self._apply_samples(info)
        while True:
            await asyncio.sleep(FILE_POLL_INTERVAL)
            if self._process and self._process.poll() is not None:
                self._display.print(
                    "The operator has exited. Save a file to start it again.", "red"
                )
                await self._stop_operator()
            current_files = self._file_versions(info)
            changed = {version.path for version in current_files ^ known_files}
            known_files = current_files
            if changed:
                info = await self._reload(info, changed)

    async def _reload(self, info: OperatorInfo, changed: set[Path]) -> OperatorInfo:
        """React to changed files. Return the new info, or the old one if the code does not load."""
        config = self._config
        try:
            info = await asyncio.to_thread(
                inspect_operator, config.target, self._client.namespace, config.webhook_url
            )
            has_new_code = any(path.suffix == ".py" for path in changed)
            if has_new_code or self._process is None:
                self._display.print(f"Reloading: {min(changed).name} changed", "cyan")
                await self._restart_operator(info)
        except Error as error:
            state = "The last good version keeps running. " if self._process else ""
            self._display.print(f"error: {error}\n{state}Save again to retry.", "red")
        else:
            await self._apply_samples(info)
        return info

    def _print_greeting(self) -> None:
        cluster = self._config.local_cluster
        if cluster is None:
            server = rest_client_of(self._client).transport.server
            self._display.print(f"Using {server}. Ctrl-C removes the roles, and leaves the CRDs.")
            return
        self._display.print(
            "The control plane is real. The node is simulated: pods become Ready, but no "
            "container runs.\nTo use kubectl, in another terminal:\n"
            f"  export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}\n"
            f'  export PATH={shlex.quote(str(cluster.bin))}:"$PATH"\n'
            "Ctrl-C stops and removes everything."
        )

    def _file_versions(self, info: OperatorInfo) -> set[FileVersion]:
        paths = self._given_sample_files()
        for folder in info.watched_folders:
            for pattern in WATCHED_FILE_PATTERNS:
                paths += Path(folder).glob(pattern)
        versions = set()
        for path in paths:
            with contextlib.suppress(OSError):  # An editor may be replacing the file.
                versions.add(FileVersion(path, path.stat().st_mtime_ns))
        return versions

    def _given_sample_files(self) -> list[Path]:
        return [file for path in self._config.sample_paths for file in yaml.files_in(path)]

    async def _restart_operator(self, info: OperatorInfo) -> None:
        await self._install(info.manifests)
        await self._stop_operator()
        self._process = self._workspace.start(
            "operator", self._run_command(info), stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        threading.Thread(target=self._print_log, args=(self._process.stdout,), daemon=True).start()
        self._display.show_kinds(info.reconciled_kinds)

    def _run_command(self, info: OperatorInfo) -> list[str]:
        config = self._config
        command = [*PYTHON_COMMAND, "-u", "-m", "kubewright", "run"]
        if config.target:
            command.append(config.target)
        flags = {
            "kubeconfig": config.kubeconfig,
            "context": config.context,
            "as": info.user,
            "log-format": "text",
            # An address of "0" turns that server off.
            "metrics-bind-address": "0",
            "health-probe-bind-address": "0",
            "webhook-bind-address": config.webhook_url.removeprefix("https://") or "0",
            "deadline": "shutdown=2",
        }
        return command + [f"--{name}={value}" for name, value in flags.items() if value]

    def _print_log(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                self._display.print(line.decode(errors="replace").rstrip(), "dim")

    async def _stop_operator(self) -> None:
        process = self._process
        if process is not None:
            self._process = None
            await asyncio.to_thread(self._workspace.stop, process, OPERATOR_STOP_TIMEOUT)

    async def _install(self, objects: list[Json]) -> None:
        """Apply the operator's manifests, and delete the objects that they no longer include."""
        wanted_uids = set()
        crd_uids = []
        for manifest in objects:  # One at a time, so that a failure leaves nothing unrecorded.
            [obj] = await manifests.apply(self._client, [manifest])
            if obj.kind == "CustomResourceDefinition":
                crd_uids.append(obj.metadata.uid)
            else:
                self._installed[obj.metadata.uid] = obj
                wanted_uids.add(obj.metadata.uid)
        if self._config.local_cluster:
            self._config.local_cluster.announce_kinds(crd_uids)
        await self._uninstall([uid for uid in self._installed if uid not in wanted_uids])

    async def _uninstall(self, uids: list[str]) -> None:
        for uid in uids:
            obj = self._installed.pop(uid)
            try:
                await self._client.delete(obj)
            except Error as error:
                self._display.print(f"Left {obj.kind} {obj.metadata.name} behind: {error}", "red")

    async def _apply_samples(self, info: OperatorInfo) -> None:
        """Apply only samples that changed, so that a reload keeps edits made with kubectl."""
        files = self._given_sample_files()
        if not files and self._config.local_cluster:
            files = [Path(file) for file in info.sample_files]
        for file in files:
            try:
                for sample in yaml.load_objects(file):
                    if sample not in self._applied_samples:
                        await self._apply_sample(sample)
            except Error as error:
                self._display.print(f"error: {file.name}: {error}", "red")

    async def _apply_sample(self, sample: Json) -> None:
        deadline = time.monotonic() + WEBHOOK_START_TIMEOUT
        while True:
            try:
                await manifests.apply(self._client, [sample])
                break
            except ApiError as error:
                is_webhook_starting = error.code == 500 and "webhook" in str(error)
                if not is_webhook_starting or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(WEBHOOK_POLL_INTERVAL)
        others = [old for old in self._applied_samples if _identity(old) != _identity(sample)]
        self._applied_samples = [*others, sample]


def _identity(sample: Json) -> tuple[str, str | None, str]:
    """Return a sample's kind, namespace and name."""
    metadata = sample["metadata"]
    return sample["kind"], metadata.get("namespace"), metadata["name"]
