"""An HTTP proxy on loopback, which makes a client use its aiohttp backend."""

import asyncio
import contextlib
from urllib.parse import urlsplit


async def _pipe(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


@contextlib.asynccontextmanager
async def tunnel_to(server):
    """Yield the URL of a proxy that answers every CONNECT with a tunnel to this one server."""
    tunnels = []

    async def serve(reader, writer):
        tunnels.append(asyncio.current_task())
        await reader.readuntil(b"\r\n\r\n")
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", urlsplit(server).port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as proxy:
        try:
            yield f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        finally:
            for tunnel in tunnels:
                tunnel.cancel()
