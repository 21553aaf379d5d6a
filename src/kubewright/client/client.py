"""The typed client."""

import builtins
import contextlib
import os
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, Self

import msgspec

from kubewright.client.config import load_config
from kubewright.client.deadlines import Deadlines
from kubewright.client.errors import ApiError, ConfigError, Expired, NotFound
from kubewright.client.rest import discovery, streams
from kubewright.client.rest.endpoint import APPLY, JSON_PATCH, MERGE_PATCH
from kubewright.client.rest.objects import (
    OnError,
    Propagation,
    R,
    applicable,
    delete_options,
    typed,
    typed_all,
)
from kubewright.client.rest.rest_client import RestClient
from kubewright.client.rest.transport import JSON
from kubewright.client.rest.watch import Reflector, lines
from kubewright.model.errors import Error
from kubewright.model.meta import ObjectMeta
from kubewright.model.resource import Api, Resource, untyped
from kubewright.model.selector import Labels, Selector


@dataclass(frozen=True)
class WatchEvent(Generic[R]):
    type: Literal["ADDED", "MODIFIED", "DELETED"]
    object: R


class Client:
    """An async client for any kind. Use it as `async with kw.Client() as client:`.

    It logs in as kubectl would, or else as the pod that it runs in. Wherever a namespace is not
    given, it is the kubeconfig's.
    """

    def __init__(
        self,
        kubeconfig: str | os.PathLike[str] | None = None,
        context: str | None = None,
        *,
        field_manager: str = "kubewright",
        as_user: str | None = None,
        deadlines: Deadlines | None = None,
    ) -> None:
        config = load_config(kubeconfig, context)
        config.user.as_user = as_user or config.user.as_user
        self._rest = RestClient(config, deadlines or Deadlines(), field_manager)
        self._transport = self._rest.transport
        self._manager = field_manager
        self.namespace = config.namespace

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def version(self) -> str:
        """The server's version, such as `v1.34.3`."""
        raw = await self._transport.request("GET", "/version")
        with contextlib.suppress(msgspec.DecodeError, KeyError, TypeError):
            return str(msgspec.json.decode(raw)["gitVersion"])
        raise ConfigError(f"{self._transport.server} is not a Kubernetes API server")

    async def discover(self) -> builtins.list[Api]:
        """Every kind that the server serves."""
        return await discovery.served(self._transport)

    async def kind(self, api_version: str, kind: str) -> type[Resource]:
        """A class for a kind that you have no types for. Its fields are in `to_dict()`."""
        return untyped(await discovery.find(self._transport, api_version, kind))

    async def get(self, kind: type[R], name: str, *, namespace: str | None = None) -> R | None:
        """The object, or `None` if there is none."""
        raw = await self._rest.endpoint(kind).get(namespace or self.namespace, name)
        return None if raw is None else typed(raw, kind)

    async def list(
        self,
        kind: type[R],
        *,
        namespace: str | None = None,
        labels: Labels | None = None,
        fields: str = "",
        on_error: OnError | None = None,
    ) -> builtins.list[R]:
        """All that match, fetched in pages. With `on_error`, undecodable ones go there instead."""
        for last_try in (False, False, True):
            pages = self._rest.endpoint(kind).pages(
                namespace or self.namespace, _query(labels, fields)
            )
            try:
                raws = [raw async for _, items in pages for raw in items]
                break
            except Expired:
                if last_try:
                    raise
        return typed_all(raws, kind, on_error)

    async def watch(
        self,
        kind: type[R],
        *,
        namespace: str | None = None,
        labels: Labels | None = None,
        fields: str = "",
        on_error: OnError | None = None,
    ) -> AsyncGenerator[WatchEvent[R], None]:
        """ADDED for all that exist, and then every change, across any number of reconnections.

        It raises if it cannot start, or is later refused for good.
        """
        follower = Reflector(
            self._rest.endpoint(kind), namespace or self.namespace, _query(labels, fields)
        )
        known: dict[str, tuple[str, bytes]] = {}
        listed: set[str] = set()
        started = False
        async with contextlib.aclosing(follower.changes()) as changes:
            async for step, head, raw, error in changes:
                news: builtins.list[tuple[Any, bytes]] = []
                started |= step == "WATCHING"
                refused = isinstance(error, ApiError) and error.code in (401, 403, 404)
                if error and (refused or not started):
                    raise error
                if step == "LISTING":
                    listed.clear()
                elif step == "LISTED":
                    news = [("DELETED", known.pop(uid)[1]) for uid in known.keys() - listed]
                elif step == "DELETED":
                    known.pop(head.uid, None)
                    news = [(step, raw)]
                elif step in ("ITEM", "ADDED", "MODIFIED"):
                    listed |= {head.uid} if step == "ITEM" else set()
                    before, known[head.uid] = known.get(head.uid), (head.resource_version, raw)
                    if before is None or before[0] != head.resource_version:
                        news = [("MODIFIED" if before else "ADDED", raw)]
                for event, body in news:
                    for obj in typed_all([body], kind, on_error):
                        yield WatchEvent(event, obj)

    async def create(self, obj: R, *, dry_run: bool = False) -> R:
        kind: type[R] = obj.__declared__
        namespace = obj.metadata.namespace or self.namespace
        query = self._write_query(dry_run) | {"fieldValidation": "Strict"}
        raw = await self._rest.endpoint(kind).call(
            "POST", namespace, query=query, body=obj.to_dict()
        )
        return typed(raw, kind)

    async def apply(
        self, obj: R, *, force: bool = False, subresource: str = "", dry_run: bool = False
    ) -> R:
        """Server-side apply. `force` takes fields over from other managers."""
        query = self._write_query(dry_run) | {"force": str(force).lower()}
        return await self._write("PATCH", obj, subresource, query, applicable(obj), APPLY)

    async def replace(self, obj: R, *, subresource: str = "", dry_run: bool = False) -> R:
        """PUT the whole object; it fails with `Conflict` if it changed since it was read."""
        return await self._write("PUT", obj, subresource, self._write_query(dry_run), obj.to_dict())

    async def patch(
        self,
        obj: R,
        patch: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        strategic: bool = False,
        subresource: str = "",
        dry_run: bool = False,
    ) -> R:
        """A dict is a merge patch, or with `strategic` a strategic one; a list is a JSON patch."""
        style = "application/strategic-merge-patch+json" if strategic else MERGE_PATCH
        style = style if isinstance(patch, Mapping) else JSON_PATCH
        return await self._write(
            "PATCH", obj, subresource, self._write_query(dry_run), patch, style
        )

    async def delete(
        self,
        obj: Resource,
        *,
        propagation: Propagation = "Background",
        grace_seconds: int | None = None,
        dry_run: bool = False,
    ) -> bool:
        """Delete this very object, not a later one of its name. False if it was not there."""
        options = delete_options(obj.metadata.uid, propagation, grace_seconds)
        options |= {"dryRun": ["All"]} if dry_run else {}
        try:
            await self._rest.endpoint(type(obj)).call("DELETE", *self._address(obj), body=options)
        except NotFound:
            return False
        return True

    async def delete_all(
        self,
        kind: type[Resource],
        *,
        labels: Labels,
        namespace: str | None = None,
        fields: str = "",
    ) -> None:
        query, options = _query(labels, fields), delete_options("", "Background", None)
        endpoint = self._rest.endpoint(kind)
        await endpoint.call("DELETE", namespace or self.namespace, query=query, body=options)

    async def scale(self, obj: Resource, replicas: int) -> None:
        """Set the replicas of any kind that has the scale subresource."""
        body = {"metadata": _uid(obj.metadata), "spec": {"replicas": replicas}}
        await self.subresource(obj, "scale", body, method="PATCH")

    async def evict(self, pod: Resource) -> None:
        """Delete a pod, unless a disruption budget forbids it: that raises `TooManyRequests`."""
        body = {"apiVersion": "policy/v1", "kind": "Eviction"}
        options = {"deleteOptions": delete_options(pod.metadata.uid, "Background", None)}
        metadata = {"metadata": {"name": pod.metadata.name}}
        await self.subresource(pod, "eviction", {**body, **metadata, **options})

    async def subresource(
        self, obj: Resource, name: str, body: Mapping[str, Any] | None = None, method: str = "POST"
    ) -> dict[str, Any]:
        """Call a subresource such as `token` or `binding`; without a body, read it."""
        raw = await self._rest.endpoint(type(obj)).call(
            "GET" if body is None else method,
            *self._address(obj),
            name,
            body=body,
            content_type=MERGE_PATCH if method == "PATCH" else JSON,
        )
        return msgspec.json.decode(raw, type=dict[str, Any])

    async def logs(
        self,
        pod: Resource,
        *,
        container: str = "",
        follow: bool = False,
        previous: bool = False,
        tail: int | None = None,
    ) -> AsyncIterator[str]:
        """A container's log, line by line."""
        given = {"container": container, "follow": follow, "previous": previous, "tailLines": tail}
        query = {k: str(v).lower() for k, v in given.items() if v is not None and v != ""}
        silence = None if follow else self._transport.deadlines.request
        async with self._transport.stream(f"{await self._path(pod)}/log", query, "*/*") as read:
            async for line in lines(read, silence, whole_only=False):
                yield line.decode(errors="replace")

    async def exec(
        self,
        pod: Resource,
        command: Sequence[str],
        *,
        container: str = "",
        stdin: bytes | None = None,
    ) -> streams.Completed:
        """Run a command in a container, with no shell, and wait for it to end."""
        path = await self._path(pod)
        return await streams.execute(self._transport, path, command, container, stdin)

    @contextlib.asynccontextmanager
    async def port_forward(self, pod: Resource, port: int) -> AsyncIterator[tuple[str, int]]:
        """`async with client.port_forward(pod, 80) as (host, port):` listens on loopback."""
        async with streams.forward(self._transport, await self._path(pod), port) as address:
            yield address

    def _address(self, obj: Resource) -> tuple[str, str]:
        if not obj.metadata.name:
            raise Error(f"this {obj.kind} has no metadata.name")
        return obj.metadata.namespace or self.namespace, obj.metadata.name

    async def _path(self, obj: Resource) -> str:
        return await self._rest.endpoint(type(obj)).path(*self._address(obj))

    def _write_query(self, dry_run: bool) -> dict[str, str]:
        return {"fieldManager": self._manager} | ({"dryRun": "All"} if dry_run else {})

    async def _write(
        self,
        method: str,
        obj: R,
        subresource: str,
        query: dict[str, str],
        body: Any,
        content_type: str = JSON,
    ) -> R:
        kind: type[R] = obj.__declared__
        raw = await self._rest.endpoint(kind).call(
            method,
            *self._address(obj),
            subresource,
            query=query,
            body=body,
            content_type=content_type,
        )
        return typed(raw, kind)


def rest_of(client: Client) -> RestClient:
    """Return a client's untyped layer. It is for the framework, and no part of the public API."""
    return client._rest  # noqa: SLF001


def _uid(metadata: ObjectMeta) -> dict[str, str]:
    return {"uid": metadata.uid} if metadata.uid else {}


def _query(labels: Labels | None, fields: str) -> dict[str, str]:
    query = {"labelSelector": str(Selector.of(labels)), "fieldSelector": fields}
    return {key: value for key, value in query.items() if value}
