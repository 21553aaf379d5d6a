"""For `kubewright verify`: a cloud, a PostgreSQL server and a broker, in memory."""

import secrets
from collections.abc import Sequence

from kubewright.operators.services import backends
from kubewright.operators.services.backends.protocols import (
    ADMIN,
    Endpoint,
    Id,
    Key,
    Server,
    Settings,
    Shape,
    later,
)
from kubewright.operators.services.kinds import Address
from kubewright.testing import StandIn

# Storage cannot shrink, and a version cannot change.
IGNORE = ["PostgreSQLServer.spec.storage", "PostgreSQLServer.spec.version"]
IGNORE += ["ServiceClass.spec.defaults.version", "ServiceClass.spec.defaults.storage"]


class Cloud(StandIn, provider=backends.servers, retains=True):
    def __init__(self) -> None:
        self.servers: dict[str, tuple[str, Shape]] = {}
        self.passwords: dict[str, str] = {}
        self._busy: set[str] = set()

    async def find(self, name: str) -> Server | None:
        if name not in self.servers:
            return None
        address = Address(host=f"{name}.example.com", username=ADMIN)
        is_ready = name not in self._busy
        self._busy.discard(name)
        return Server(*self.servers[name], address, "up" if is_ready else "busy", is_ready)

    async def create(self, id: Id, shape: Shape, password: str) -> str:
        assert id.name not in self.servers
        self.passwords[id.name] = password
        return await self.change(id, shape, shape)

    async def change(self, id: Id, old: Shape, new: Shape) -> str:
        self.servers[id.name] = id.mark, new
        self._busy.add(id.name)
        return id.name

    async def set_password(self, id: Id, password: str) -> str:
        self.passwords[id.name] = password
        return id.name

    async def delete(self, id: Id, final_backup: str) -> str:
        del self.servers[id.name], self.passwords[id.name]
        return id.name

    async def is_done(self, operation: str) -> bool:
        return True

    def failure(self) -> Exception:
        return later("Unreachable")


class Store(StandIn, provider=backends.buckets, retains=True):
    def __init__(self) -> None:
        self.marks: dict[str, str] = {}
        self.settings: dict[str, Settings] = {}
        self.public: dict[str, bool] = {}
        self.keys: dict[str, list[Key]] = {}

    async def mark_of(self, name: str) -> str | None:
        return self.marks.get(name)

    async def create(self, id: Id) -> None:
        self.marks[id.name] = id.mark

    async def address(self, name: str) -> Endpoint:
        return Endpoint("s3", "https://s3.example.com", "eu-west-1", name)

    async def configure(self, name: str, settings: Settings) -> None:
        self.settings[name] = settings

    async def set_public(self, name: str, public: bool) -> None:
        self.public[name] = public

    async def delete_if_empty(self, name: str) -> bool:
        for table in (self.marks, self.settings, self.public):
            table.pop(name, None)
        return True

    async def grant(self, id: Id) -> None:
        self.keys.setdefault(id.name, [])

    async def accepts(self, id: Id, key: Key) -> bool:
        return key in self.keys[id.name]

    async def issue(self, id: Id, keep: Key) -> Key:
        await self.revoke(id, keep)
        self.keys[id.name].append(key := Key(secrets.token_hex(8), secrets.token_hex(16)))
        return key

    async def revoke(self, id: Id, keep: Key) -> None:
        self.keys[id.name] = [key for key in self.keys[id.name] if key == keep]

    async def dismiss(self, id: Id) -> None:
        self.keys.pop(id.name, None)

    def failure(self) -> Exception:
        return later("Unreachable")


class Sql(StandIn, provider=backends.databases, retains=True):
    """Extensions are never dropped, so they are history."""

    def __init__(self) -> None:
        self.marks: dict[str, str] = {}
        self.passwords: dict[str, str] = {}

    async def mark_of(self, name: str) -> str | None:
        return self.marks.get(name)

    async def provide(self, id: Id) -> None:
        self.marks[id.name] = id.mark

    async def admits(self, name: str, password: str) -> bool:
        return self.passwords.get(name) == password

    async def set_password(self, name: str, password: str) -> None:
        self.passwords[name] = password

    async def add_extensions(self, name: str, extensions: Sequence[str]) -> None:
        assert name in self.marks

    async def delete(self, id: Id) -> None:
        self.marks.pop(id.name, None)
        self.passwords.pop(id.name, None)

    def failure(self) -> Exception:
        return later("Unreachable")


class Mqtt(StandIn, provider=backends.broker, retains=True):
    def __init__(self) -> None:
        self.clients: dict[str, tuple[str, str, list[str], list[str]]] = {}

    async def mark_of(self, name: str) -> str | None:
        return self.clients[name][0] if name in self.clients else None

    async def provide(
        self, id: Id, password: str, publish: Sequence[str], subscribe: Sequence[str]
    ) -> None:
        self.clients[id.name] = id.mark, password, list(publish), list(subscribe)

    async def delete(self, name: str) -> None:
        self.clients.pop(name, None)

    def failure(self) -> Exception:
        return later("Unreachable")
