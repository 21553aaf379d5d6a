"""What a credential plugin or an identity provider hands out."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class IssuedToken:
    """A bearer token, or a client certificate with its key, and the time at which it expires."""

    token: str = ""
    identity: bytes = b""
    """The client certificate and its key, in PEM."""
    expires: float = math.inf
    """A time by the wall clock, which keeps running while a laptop sleeps."""
