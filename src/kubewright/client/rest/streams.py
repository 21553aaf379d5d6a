"""Running commands in a pod and forwarding its ports, over the API server's WebSocket channels.

Each message starts with a byte that says which channel it belongs to.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec

from kubewright.client.errors import ApiError, Unreachable
from kubewright.client.rest.transport import Transport
from kubewright.model.errors import Error

if TYPE_CHECKING:
    from aiohttp import ClientWebSocketResponse as Socket

log = logging.getLogger("kubewright.client")

_V4 = "v4.channel.k8s.io"
_V5 = "v5.channel.k8s.io"
_CHUNK_SIZE = 32 * 1024
_TO_POD = b"\0"
"""The channel for a command's input, and for the data of a forwarded port."""
_CLOSE_STDIN = b"\xff\0"
"""Channel 255 closes the channel that its message names, which here is the input."""
_STDOUT = 1
_STDERR = 2
_EXEC_STATUS = 3
_FORWARDING_ERROR = 1


@dataclass(frozen=True)
class Completed:
    """The outcome of a command in a container."""

    returncode: int
    stdout: bytes = field(repr=False)
    stderr: bytes = field(repr=False)


async def execute(
    transport: Transport, pod: str, command: Sequence[str], container: str, stdin: bytes | None
) -> Completed:
    """Run a command in a container, and wait for it to end. `pod` is the pod's URL path."""
    if isinstance(command, str) or not command:
        raise Error('a command is a list of words, such as ["ls", "-l"]; no shell is involved')
    query = {"command": list(command), "stdout": "true", "stderr": "true"}
    if container:
        query["container"] = container
    if stdin is not None:
        query["stdin"] = "true"
    channels = {channel: bytearray() for channel in (_STDOUT, _STDERR, _EXEC_STATUS)}
    async with await transport.websocket(f"{pod}/exec", query, [_V5, _V4]) as socket:
        if stdin is not None and socket.protocol != _V5:
            raise Error("this cluster cannot end a command's input; that needs Kubernetes 1.30")
        sending = asyncio.create_task(_send_stdin(socket, stdin))
        try:
            async for message in socket:
                if isinstance(message.data, bytes) and len(message.data) > 1:
                    channels[message.data[0]] += message.data[1:]
        finally:
            sending.cancel()
    returncode = _returncode(bytes(channels[_EXEC_STATUS]))
    return Completed(returncode, bytes(channels[_STDOUT]), bytes(channels[_STDERR]))


async def _send_stdin(socket: "Socket", stdin: bytes | None) -> None:
    if stdin is not None:
        with contextlib.suppress(ConnectionError):  # The command need not read it all.
            for start in range(0, len(stdin), _CHUNK_SIZE):
                await socket.send_bytes(_TO_POD + stdin[start : start + _CHUNK_SIZE])
            await socket.send_bytes(_CLOSE_STDIN)


def _returncode(report: bytes) -> int:
    if not report:
        raise Unreachable("the connection ended before the command did; it may still be running")
    status = msgspec.json.decode(report)
    if status.get("status") == "Success":
        return 0
    for cause in status.get("details", {}).get("causes") or ():
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise ApiError(status.get("message", "the command could not run"), status.get("code", 500))


@contextlib.asynccontextmanager
async def forward(transport: Transport, pod: str, port: int) -> AsyncIterator[tuple[str, int]]:
    """Listen on loopback, yield that address, and forward each connection to a pod's port."""
    connections: set[asyncio.Task[None]] = set()

    async def connect() -> "Socket":
        return await transport.websocket(f"{pod}/portforward", {"ports": str(port)}, [_V4])

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            async with await connect() as socket:
                sending = asyncio.create_task(_send(reader, socket))
                try:
                    await _receive(socket, writer)
                finally:
                    sending.cancel()
        except ConnectionError:
            pass
        except Error as error:
            log.warning("Forwarding to port %d failed: %s", port, error)
        finally:
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(serve(reader, writer))
        connections.add(task)
        task.add_done_callback(connections.discard)

    # Find out now, with a proper error, whether the pod exists and we may reach it.
    probe = await connect()
    await probe.close()
    server = await asyncio.start_server(accept, "127.0.0.1", 0)
    try:
        yield server.sockets[0].getsockname()[:2]
    finally:
        server.close()
        for task in connections:
            task.cancel()
        await asyncio.gather(*connections, return_exceptions=True)


async def _send(reader: asyncio.StreamReader, socket: "Socket") -> None:
    with contextlib.suppress(ConnectionError):
        while data := await reader.read(_CHUNK_SIZE):
            await socket.send_bytes(_TO_POD + data)
    await socket.close()


async def _receive(socket: "Socket", writer: asyncio.StreamWriter) -> None:
    announced = set()
    async for message in socket:
        if not isinstance(message.data, bytes) or not message.data:
            continue
        channel = message.data[0]
        data = message.data[1:]
        if channel not in announced:  # Each channel opens with the port's number.
            announced.add(channel)
            data = data[2:]
        if channel == _FORWARDING_ERROR and data:
            raise Error(data.decode(errors="replace"))
        writer.write(data)
        await writer.drain()
