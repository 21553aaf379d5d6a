"""Into a running pod: commands and ports, over the API server's WebSocket channels.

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

_V5, _V4 = "v5.channel.k8s.io", "v4.channel.k8s.io"
_CHUNK = 32 << 10


@dataclass(frozen=True)
class Completed:
    """The outcome of a command in a container."""

    returncode: int
    stdout: bytes = field(repr=False)
    stderr: bytes = field(repr=False)


async def execute(
    transport: Transport, pod: str, command: Sequence[str], container: str, stdin: bytes | None
) -> Completed:
    if isinstance(command, str) or not command:
        raise Error('a command is a list of words, such as ["ls", "-l"]; no shell is involved')
    query = {"command": list(command), "stdout": "true", "stderr": "true"}
    query |= {"container": container} if container else {}
    query |= {"stdin": "true"} if stdin is not None else {}
    channels = {1: bytearray(), 2: bytearray(), 3: bytearray()}
    async with await transport.websocket(f"{pod}/exec", query, [_V5, _V4]) as socket:
        if stdin is not None and socket.protocol != _V5:
            raise Error("this cluster cannot end a command's input; that needs Kubernetes 1.30")
        feeding = asyncio.create_task(_feed(socket, stdin))
        try:
            async for message in socket:
                if isinstance(message.data, bytes) and len(message.data) > 1:
                    channels[message.data[0]] += message.data[1:]
        finally:
            feeding.cancel()
    return Completed(_returncode(bytes(channels[3])), bytes(channels[1]), bytes(channels[2]))


async def _feed(socket: "Socket", stdin: bytes | None) -> None:
    if stdin is not None:
        with contextlib.suppress(ConnectionError):  # the command need not read it all
            for start in range(0, len(stdin), _CHUNK):
                await socket.send_bytes(b"\0" + stdin[start : start + _CHUNK])
            await socket.send_bytes(b"\xff\0")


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
    """A loopback address whose connections come out at the pod's port."""
    connections: set[asyncio.Task[None]] = set()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            query = {"ports": str(port)}
            async with await transport.websocket(f"{pod}/portforward", query, [_V4]) as socket:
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
        connections.add(task := asyncio.create_task(serve(reader, writer)))
        task.add_done_callback(connections.discard)

    # Find out now, with a proper error, whether the pod exists and we may reach it.
    await (await transport.websocket(f"{pod}/portforward", {"ports": str(port)}, [_V4])).close()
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
        while data := await reader.read(_CHUNK):
            await socket.send_bytes(b"\0" + data)
    await socket.close()


async def _receive(socket: "Socket", writer: asyncio.StreamWriter) -> None:
    announced = set()
    async for message in socket:
        if not isinstance(message.data, bytes) or not message.data:
            continue
        channel, data = message.data[0], message.data[1:]
        if channel not in announced:  # each channel opens with the port's number
            announced.add(channel)
            data = data[2:]
        if channel == 1 and data:
            raise Error(data.decode(errors="replace"))
        writer.write(data)
        await writer.drain()
