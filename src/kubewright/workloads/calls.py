"""HTTPS requests to one specific pod, and not to whichever pod a Service would pick."""

import asyncio
import ssl
from collections.abc import Mapping

from kubewright.client.errors import ApiError, Unreachable
from kubewright.k8s.core.v1 import Pod
from kubewright.runtime.context.context import Context

MAX_REPLY_MIB = 64


async def call_pod(
    ctx: Context,
    pod: Pod,
    method: str,
    url: str,
    *,
    tls: ssl.SSLContext,
    seconds: float,
    json: object = None,
    headers: Mapping[str, str] | None = None,
) -> tuple[int, bytes]:
    """Send one HTTPS request to a pod, and return the status code and the body of the reply.

    With no reply within `seconds`, it raises `kw.Unreachable`. The URL is sent as it is. Its host
    is only the name that the pod's certificate must have. A tenant may control the pod, so no
    redirect is followed, and a reply may have at most 64 MiB.
    """
    import aiohttp
    from yarl import URL

    parsed_url = URL(url, encoded=True)
    try:
        async with (
            asyncio.timeout(seconds),
            ctx.connect(pod, parsed_url.port or 443) as (address, port),
            aiohttp.ClientSession() as session,
            session.request(
                method,
                parsed_url.with_host(address).with_port(port),
                json=json,
                headers=headers,
                ssl=tls,
                server_hostname=parsed_url.host,
                allow_redirects=False,
            ) as reply,
        ):
            body = bytearray()
            async for chunk in reply.content.iter_any():
                body += chunk
                if len(body) > MAX_REPLY_MIB * 2**20:
                    raise OSError(f"its reply has more than {MAX_REPLY_MIB} MiB")
            return reply.status, bytes(body)
    except (aiohttp.ClientError, OSError, ApiError, Unreachable) as error:
        cause = str(error) or type(error).__name__
        raise Unreachable(f"{pod.metadata.name} does not answer: {cause}") from None
