"""What a credential plugin or an identity provider hands out."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class IssuedToken:
    """A bearer token, or a client certificate with its key, and the time at which it expires."""

    token: str = ""
    identity: bytes = b""
    expires: float = math.inf
    """It is by the wall clock, which keeps running while a laptop sleeps."""
