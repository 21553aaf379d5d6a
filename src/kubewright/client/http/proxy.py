"""Which proxy, if any, leads to the API server. The rules are Go's, and so kubectl's."""

import contextlib
from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, urlsplit

from kubewright.client.errors import ConfigError


def choose_proxy(
    server: SplitResult, configured: str, environment: Mapping[str, str]
) -> SplitResult | None:
    """The kubeconfig's `proxy-url`; else `HTTPS_PROXY` or `HTTP_PROXY`, less `NO_PROXY`."""

    def variable(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name, "")

    text = configured or variable(f"{server.scheme}_proxy")
    if not text or (not configured and _exempt(server, variable("no_proxy"))):
        return None
    with contextlib.suppress(ValueError):
        proxy = urlsplit(text if "://" in text else f"http://{text}")
        if (
            proxy.scheme in ("http", "https", "socks5", "socks5h")
            and proxy.hostname
            and proxy.port != 0
        ):
            return proxy
    raise ConfigError("the proxy's address must be an http://, https:// or socks5:// URL")


def _exempt(server: SplitResult, no_proxy: str) -> bool:
    host = server.hostname or ""
    try:
        address = ip_address(host)
    except ValueError:
        address = None
    if host == "localhost" or (address and address.is_loopback):
        return True
    for entry in filter(None, (entry.strip().lower() for entry in no_proxy.split(","))):
        name, _, port = entry.rpartition(":")
        if not port.isdigit() or not name or (":" in name and not name.endswith("]")):
            name, port = entry, ""
        if port and int(port) != (server.port or (443 if server.scheme == "https" else 80)):
            continue
        if name == "*":
            return True
        if address:
            with contextlib.suppress(ValueError):
                if address in ip_network(name.strip("[]"), strict=False):
                    return True
        elif host == name or host.endswith(f".{name.removeprefix('*').removeprefix('.')}"):
            return True
    return False
