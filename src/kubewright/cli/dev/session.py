"""One run of `dev`: install, start, watch the files, and do it again."""

import asyncio
import contextlib
import shlex
import signal
import subprocess
import threading
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from kubewright.cli.dev.board import Board
from kubewright.cli.dev.build import PYTHON, Build, inspect
from kubewright.client.client import Client, rest_of
from kubewright.client.errors import ApiError
from kubewright.manifests import cluster as manifests
from kubewright.model import yaml
from kubewright.model.errors import Error
from kubewright.model.resource import Resource
from kubewright.testing import LocalCluster
from kubewright.testing.workspace import Workspace


class Session:
    def __init__(
        self, args: Namespace, cluster: LocalCluster | None, workspace: Workspace, url: str
    ) -> None:
        self.target, self.files, self.login = args.target, args.filename, args
        self.cluster, self.workspace, self.url = cluster, workspace, url
        self.process: subprocess.Popen[bytes] | None = None
        self.installed: dict[str, Resource] = {}
        self.applied: list[dict[str, Any]] = []

    async def run(self, build: Build) -> None:
        task = asyncio.current_task()
        assert task
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        async with Client(self.login.kubeconfig, self.login.context) as self.client:
            self.board = Board(self.client)
            drawing = asyncio.create_task(self.board.run())
            try:
                await self._loop(build)
            except asyncio.CancelledError:
                task.uncancel()
            finally:
                drawing.cancel()
                await asyncio.wait([drawing])
                await self._stop()
                await self._remove([] if self.cluster else list(self.installed))

    async def _loop(self, build: Build) -> None:
        seen = self._stamps(build)
        self._greet()
        await self._start(build)
        await self._apply_samples(build)
        while True:
            await asyncio.sleep(0.25)
            if self.process and self.process.poll() is not None:
                self.board.note("The operator has exited. Save a file to start it again.", "red")
                await self._stop()
            if (stamps := self._stamps(build)) == seen:
                continue
            changed, seen = {path for path, _ in stamps ^ seen}, stamps
            try:
                build = await asyncio.to_thread(
                    inspect, self.target, self.client.namespace, self.url
                )
                if any(path.suffix == ".py" for path in changed) or not self.process:
                    self.board.note(f"Reloading: {min(changed).name} changed", "cyan")
                    await self._start(build)
            except Error as error:
                still = "The last good version keeps running. " if self.process else ""
                self.board.note(f"error: {error}\n{still}Save again to retry.", "red")
            else:
                await self._apply_samples(build)

    def _greet(self) -> None:
        if self.cluster:
            self.board.note(
                "The control plane is real. The node is simulated: pods become Ready, but no "
                "container runs.\nTo use kubectl, in another terminal:\n"
                f"  export KUBECONFIG={shlex.quote(str(self.cluster.kubeconfig))}\n"
                f'  export PATH={shlex.quote(str(self.cluster.bin))}:"$PATH"\n'
                "Ctrl-C stops and removes everything."
            )
        else:
            server = rest_of(self.client).transport.server
            self.board.note(f"Using {server}. Ctrl-C removes the roles, and leaves the CRDs.")

    def _stamps(self, build: Build) -> set[tuple[Path, int]]:
        folders = [Path(folder) for folder in build.folders]
        paths = [p for f in folders for kind in ("py", "y*ml", "json") for p in f.glob(f"*.{kind}")]
        stamps = set()
        for path in (*paths, *(file for given in self.files for file in yaml.files_in(given))):
            with contextlib.suppress(OSError):
                stamps.add((path, path.stat().st_mtime_ns))
        return stamps

    async def _start(self, build: Build) -> None:
        wanted, definitions = set(), []
        for manifest in build.manifests:  # one by one, so that a failure leaves nothing unrecorded
            [obj] = await manifests.apply(self.client, [manifest])
            if obj.kind == "CustomResourceDefinition":
                definitions.append(obj.metadata.uid)
            else:
                self.installed[obj.metadata.uid] = obj
                wanted.add(obj.metadata.uid)
        if self.cluster:
            self.cluster.announce_kinds(definitions)
        await self._remove([uid for uid in self.installed if uid not in wanted])
        await self._stop()
        options = {
            "kubeconfig": self.login.kubeconfig,
            "context": self.login.context,
            "as": build.user,
            "log-format": "text",
            "metrics-bind-address": "0",
            "health-probe-bind-address": "0",
            "webhook-bind-address": self.url.removeprefix("https://") or "0",
            "deadline": "shutdown=2",
        }
        flags = [f"--{name}={value}" for name, value in options.items() if value]
        command = [*PYTHON, "-u", "-m", "kubewright", "run", *filter(None, [self.target]), *flags]
        self.process = self.workspace.start(
            "operator", command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        threading.Thread(target=self._relay_log, args=(self.process.stdout,), daemon=True).start()
        self.board.show(build.kinds)

    def _relay_log(self, lines: Any) -> None:
        with lines:
            for line in lines:
                self.board.note(line.decode(errors="replace").rstrip(), "dim")

    async def _stop(self) -> None:
        if process := self.process:
            self.process = None
            await asyncio.to_thread(self.workspace.stop, process, 6)

    async def _remove(self, uids: list[str]) -> None:
        for uid in uids:
            try:
                await self.client.delete(obj := self.installed.pop(uid))
            except Error as error:
                self.board.note(f"Left {obj.kind} {obj.metadata.name} behind: {error}", "red")

    async def _apply_samples(self, build: Build) -> None:
        """Only those that changed, so that a reload does not undo edits made with kubectl."""
        own = map(Path, build.samples if self.cluster else ())
        for path in [file for given in self.files for file in yaml.files_in(given)] or own:
            try:
                for data in yaml.load_objects(path):
                    if data not in self.applied:
                        await self._apply_sample(data)
            except Error as error:
                self.board.note(f"error: {path.name}: {error}", "red")

    async def _apply_sample(self, data: dict[str, Any]) -> None:
        deadline = time.monotonic() + 20
        while True:
            try:
                await manifests.apply(self.client, [data])
                break
            except ApiError as error:  # the operator's webhooks take a moment to come up
                early = "webhook" in str(error) and error.code == 500
                if not early or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.2)
        self.applied = [old for old in self.applied if _identity(old) != _identity(data)] + [data]


def _identity(data: dict[str, Any]) -> tuple[Any, ...]:
    return data["kind"], data["metadata"].get("namespace"), data["metadata"]["name"]
