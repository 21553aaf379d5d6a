"""What a backend must do. Each call looks before it writes, and is safe to repeat.

Only a definite answer means "absent". Anything else raises `kw.Wait` or `kw.Failed`.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple, Protocol

import kubewright as kw
from kubewright.operators.services.kinds import Address

TAG = "kubewright-owner"
ADMIN = "kubewright"
POLL = timedelta(seconds=15)


def later(reason: str, message: str = "") -> kw.Wait:
    return kw.Wait(reason, message, POLL)


class Id(NamedTuple):
    name: str
    mark: str
    """Says whose it is, as the value of `TAG`."""

    @property
    def identity(self) -> str:
        """For a bucket's keys. It stays through a handover, so that the old ones are found."""
        return f"kw-{hashlib.sha256(self.name.encode()).hexdigest()[:27]}"


@dataclass(frozen=True)
class Shape:
    version: int
    machine: str
    storage_gib: int
    high_availability: bool
    backup_days: int


@dataclass
class Server:
    mark: str
    shape: Shape
    """With the changes that are under way."""
    address: Address
    state: str
    """In the backend's words."""
    ready: bool
    leaving: bool = False
    outdated: bool = False
    """It differs from the class in a way that a shape does not show."""


class Servers(Protocol):
    """A call that takes long returns its operation, or "" if `find` shows how it goes."""

    async def find(self, name: str, /) -> Server | None: ...

    async def create(self, id: Id, shape: Shape, password: str, /) -> str: ...

    async def change(self, id: Id, old: Shape, new: Shape, /) -> str: ...

    async def set_password(self, id: Id, password: str, /) -> str: ...

    async def delete(self, id: Id, final_backup: str, /) -> str:
        """It is called until the server is leaving. `final_backup` is a name, or "" for none."""

    async def is_done(self, operation: str, /) -> bool:
        """It fails with `OperationFailed` if the operation did."""


class Databases(Protocol):
    async def mark_of(self, name: str, /) -> str | None: ...

    async def provide(self, id: Id, /) -> None:
        """The role, and a database that no other role can open."""

    async def admits(self, name: str, password: str, /) -> bool:
        """False only if it is the password that is refused."""

    async def set_password(self, name: str, password: str, /) -> None: ...

    async def add_extensions(self, name: str, extensions: Sequence[str], /) -> None: ...

    async def delete(self, id: Id, /) -> None: ...


class Rule(NamedTuple):
    """Each in days, where 0 is never."""

    prefix: str
    expire: int = 0
    expire_old: int = 0
    cool: int = 0


@dataclass(frozen=True)
class Settings:
    versioning: bool = False
    rules: tuple[Rule, ...] = ()


@dataclass(frozen=True)
class Key:
    id: str = ""
    secret: str = field(default="", repr=False)


@dataclass(frozen=True)
class Endpoint:
    type: str
    endpoint: str
    region: str
    bucket: str
    ca: str = ""


class Buckets(Protocol):
    async def mark_of(self, name: str, /) -> str | None: ...

    async def create(self, id: Id, /) -> None:
        """Private, and marked."""

    async def address(self, name: str, /) -> Endpoint: ...

    async def configure(self, name: str, settings: Settings, /) -> None: ...

    async def set_public(self, name: str, public: bool, /) -> None: ...

    async def delete_if_empty(self, name: str, /) -> bool: ...

    async def grant(self, id: Id, /) -> None:
        """An identity that reaches this bucket's objects, and nothing else."""

    async def accepts(self, id: Id, key: Key, /) -> bool: ...

    async def issue(self, id: Id, /, keep: Key) -> Key:
        """A new key of that identity. Any other than `keep` may stop working."""

    async def revoke(self, id: Id, /, keep: Key) -> None: ...

    async def dismiss(self, id: Id, /) -> None:
        """Remove the identity, if there is one."""


class Broker(Protocol):
    async def mark_of(self, name: str, /) -> str | None: ...

    async def provide(
        self, id: Id, password: str, publish: Sequence[str], subscribe: Sequence[str], /
    ) -> None: ...

    async def delete(self, name: str, /) -> None: ...
