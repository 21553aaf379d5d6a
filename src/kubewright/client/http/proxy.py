"""Which proxy, if any, leads to the API server. The rules are Go's, and so kubectl's."""

import contextlib
from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, urlsplit

from kubewright.client.errors import ConfigError

_SCHEMES = "http", "https", "socks5", "socks5h"


def choose_proxy(
    server: SplitResult, configured: str, environment: Mapping[str, str]
) -> SplitResult | None:
    """Return the kubeconfig's `proxy-url`, or else the proxy that the environment names."""

    def variable(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name, "")

    text = configured or variable(f"{server.scheme}_proxy")
    if not text:
        return None
    if not configured and _is_exempt(server, variable("no_proxy")):
        return None
    with contextlib.suppress(ValueError):
        proxy = urlsplit(text if "://" in text else f"http://{text}")
        if proxy.scheme in _SCHEMES and proxy.hostname and proxy.port != 0:
            return proxy
    raise ConfigError("the proxy's address must be an http://, https:// or socks5:// URL")


def _is_exempt(server: SplitResult, no_proxy: str) -> bool:
    """Tell whether a server is on loopback, or matches an entry of `NO_PROXY`."""
    host = server.hostname or ""
    try:
        address = ip_address(host)
    except ValueError:
        address = None
    if host == "localhost" or (address and address.is_loopback):
        return True
    default_port = 443 if server.scheme == "https" else 80
    entries = [entry.strip().lower() for entry in no_proxy.split(",") if entry.strip()]
    for entry in entries:
        name, _, port = entry.rpartition(":")
        is_bare_ipv6 = ":" in name and not name.endswith("]")
        has_port = name and port.isdigit() and not is_bare_ipv6
        if not has_port:
            name = entry
        elif int(port) != (server.port or default_port):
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
