"""A temporary folder and child processes, none of which can outlive the process that made them."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self


class Workspace:
    """Starts and stops programs, and holds their files and logs in the folder `path`.

    If this process is killed, a separate process that runs `guardian.py` cleans up.
    """

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="kubewright-"))
        self._processes: list[subprocess.Popen[bytes]] = []
        self._guardian = subprocess.Popen(
            # With -I and -S, Python ignores its environment variables and site-packages.
            [sys.executable, "-I", "-S", Path(__file__).with_name("guardian.py"), self.path],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def log(self, name: str) -> Path:
        """Return the log file of the program that was started under this name."""
        return self.path / f"{name}.log"

    def start(self, name: str, command: Sequence[Any], **options: Any) -> subprocess.Popen[bytes]:
        """Start a program that Ctrl-C does not reach, with its output going to `log(name)`.

        The options are passed on to `subprocess.Popen`.
        """
        arguments = [str(argument) for argument in command]
        with self.log(name).open("ab") as log:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process: subprocess.Popen[bytes]
            process = subprocess.Popen(arguments, start_new_session=True, **(streams | options))
        self._processes.append(process)
        self._tell_guardian(f"+{process.pid}")
        return process

    def stop(self, process: subprocess.Popen[bytes], grace: float = 0) -> None:
        """Kill a program and its children. With `grace`, send SIGTERM so many seconds earlier."""
        if grace and process.poll() is None:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(grace)
        if process.poll() is None:
            # If the process has just ended, macOS reports one of these.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if process in self._processes:
            self._processes.remove(process)
            self._tell_guardian(f"-{process.pid}")

    def close(self) -> None:
        """Kill every program, the latest first, and remove the folder."""
        for process in self._processes[::-1]:
            self.stop(process)
        assert self._guardian.stdin
        self._guardian.stdin.close()
        self._guardian.wait()

    def _tell_guardian(self, line: str) -> None:
        assert self._guardian.stdin
        self._guardian.stdin.write(f"{line}\n".encode())


def free_ports(count: int) -> list[int]:
    """Return different loopback ports, each reserved for a server that is about to start."""
    return [_reserve_port() for _ in range(count)]


def _reserve_port() -> int:
    """Return a free port, after leaving a connection to it in the TIME_WAIT state.

    For the minute that this lasts, Linux gives the port to nobody who asks for any free one. A
    server can bind it by number with SO_REUSEADDR, which asyncio, Go, Java and Node.js all set.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            connection, _ = listener.accept()
            connection.close()  # TIME_WAIT stays with the end that closes first.
    port: int = address[1]
    return port
