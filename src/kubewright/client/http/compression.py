"""Decompresses the API server's gzip replies.

A gzip body is a series of members, each with its own header and checksum. Kubernetes 1.37 ends a
member whenever it flushes a streaming list, so a decoder that stops after one misses every change.
"""

import zlib
from collections.abc import Awaitable, Callable

MAX_OUTPUT = 1 << 18
"""The most that one read of a stream returns, however well its input was compressed."""
_INPUT_STEP = 1 << 14
"""zlib copies the input that it leaves over, so it is given only this much at a time."""
_GZIP_FORMAT = 16 + zlib.MAX_WBITS
"""Adding 16 to the window size tells zlib to expect a gzip header and checksum."""


def is_gzip(content_encoding: str) -> bool:
    return content_encoding.strip().lower() in ("gzip", "x-gzip")


def decompress(body: bytes) -> bytes:
    """Decompress a whole body. A corrupt or truncated one raises `ConnectionError`."""
    decoder = _Decoder()
    decoder.feed(body)
    parts = list(iter(decoder.take, b""))
    decoder.finish()
    return b"".join(parts)


def decompressing(read: Callable[[], Awaitable[bytes]]) -> Callable[[], Awaitable[bytes]]:
    """Wrap a stream's read function. Input is read only once the earlier input is used up."""
    decoder = _Decoder()

    async def read_decompressed() -> bytes:
        while not (output := decoder.take()):
            compressed = await read()
            if not compressed:
                decoder.finish()
                break
            decoder.feed(compressed)
        return output

    return read_decompressed


class _Decoder:
    """Decodes gzip members, which may be split anywhere between the pieces of input."""

    def __init__(self) -> None:
        self._input = memoryview(b"")
        self._member: zlib._Decompress | None = None

    def feed(self, data: bytes) -> None:
        """Give the next piece of input, after `take` has returned nothing."""
        self._input = memoryview(data)

    def take(self) -> bytes:
        """Return more output, or nothing if that needs more input."""
        output = bytearray()
        while len(output) < MAX_OUTPUT:
            part = self._step(MAX_OUTPUT - len(output))
            if not part and not self._input:
                break
            output += part
        return bytes(output)

    def finish(self) -> None:
        if self._member:
            raise ConnectionError("the reply was cut short")

    def _step(self, limit: int) -> bytes:
        if self._member is None:
            if not self._input:
                return b""
            self._member = zlib.decompressobj(_GZIP_FORMAT)
        member = self._member
        given = self._input[:_INPUT_STEP]
        try:
            output = member.decompress(given, limit)
        except zlib.error:
            raise ConnectionError("the reply is not valid gzip") from None
        left_over = member.unused_data if member.eof else member.unconsumed_tail
        self._input = self._input[len(given) - len(left_over) :]
        if member.eof:
            self._member = None
        return output
