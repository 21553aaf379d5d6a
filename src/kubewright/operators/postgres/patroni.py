"""A client of the members' Patroni. It never promotes: that is Patroni's own business."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import msgspec

import kubewright as kw
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.postgres import names
from kubewright.workloads import Certificate, Member, call_pod

SOON = timedelta(seconds=2)


class Position(msgspec.Struct):
    location: int | None = None
    received_location: int | None = None
    replayed_location: int | None = None


class State(msgspec.Struct):
    """What one member says of itself."""

    state: str = ""
    role: str = ""
    replication_state: str = ""
    server_version: int = 0
    database_system_identifier: str = ""
    timeline: int | None = None
    xlog: Position = msgspec.field(default_factory=Position)
    pending_restart_reason: dict[str, dict[str, Any]] = {}
    """For each parameter, its `old_value` and its `new_value`."""


@dataclass
class Survey:
    states: dict[str, State] = field(default_factory=dict)
    """Of those that answered."""
    primary: str = ""
    """It holds the leader's lock, and takes writes."""
    synchronous: list[str] = field(default_factory=list)
    config: dict[str, Any] = field(default_factory=dict)

    def is_streaming(self, name: str) -> bool:
        return self.states.get(name, State()).replication_state == "streaming"

    def lags(self) -> dict[str, int]:
        end = self.states.get(self.primary, State()).xlog.location
        replayed = {name: state.xlog.replayed_location for name, state in self.states.items()}
        return {name: max(end - at, 0) for name, at in replayed.items() if end and at}


class Patroni:
    def __init__(self, ctx: kw.Context, identity: Certificate) -> None:
        self._ctx, self._identity = ctx, identity

    async def survey(self, members: list[Member]) -> Survey:
        found, pods = Survey(), {m.name: m.pod for m in members if m.pod and m.pod.status.pod_ip}

        async def ask(name: str) -> None:
            with contextlib.suppress(kw.Wait):
                reply = await self._call(pods[name], "GET", "patroni")
                found.states[name] = msgspec.json.decode(reply, type=State)

        await asyncio.gather(*map(ask, pods))
        # One that is cut off from Kubernetes knows nothing of the others, so the next is asked.
        for name in sorted(found.states, key=lambda name: found.states[name].role != "primary"):
            with contextlib.suppress(kw.Wait):
                listed = msgspec.json.decode(await self._call(pods[name], "GET", "cluster"))
                for member in listed["members"]:
                    own = found.states.get(member["name"], State())
                    if (member["role"], own.role, own.state) == ("leader", "primary", "running"):
                        found.primary = member["name"]
                    found.synchronous += [member["name"]] * (member["role"] == "sync_standby")
                found.config = msgspec.json.decode(await self._call(pods[name], "GET", "config"))
                break
        return found

    async def configure(self, pod: Pod, config: dict[str, Any]) -> None:
        await self._call(pod, "PUT", "config", config)

    async def reload(self, pod: Pod) -> None:
        """In its next round, it writes PostgreSQL's files anew, whether or not they differ."""
        await self._call(pod, "POST", "reload", {})

    async def switch_over(self, primary: Pod, candidate: str) -> None:
        """Patroni refuses unless that pod still leads, and the candidate is fit to."""
        request = {"leader": primary.metadata.name, "candidate": candidate}
        await self._call(primary, "POST", "switchover", request)

    async def restart(self, pod: Pod, role: str) -> None:
        """Only if it still needs to, and still has that role."""
        await self._call(pod, "POST", "restart", {"restart_pending": True, "role": role})

    async def rebuild(self, replica: Pod) -> None:
        """Patroni refuses this for the leader, and while there is none."""
        await self._call(replica, "POST", "reinitialize", {})

    async def _call(self, pod: Pod, method: str, path: str, body: object = None) -> bytes:
        name, tls = pod.metadata.name, self._identity.client
        host = f"{name}.{pod.spec.subdomain}.{pod.metadata.namespace}.svc"
        url, seconds = f"https://{host}:{names.PATRONI}/{path}", 5 if method == "GET" else 90
        try:
            status, text = await call_pod(
                self._ctx, pod, method, url, tls=tls, seconds=seconds, json=body
            )
        except kw.Unreachable as error:
            raise kw.Wait("PatroniUnreachable", f"Patroni in {error}", SOON) from None
        if status >= 300:
            said = f"{path} on {name}: {text.decode(errors='replace')[:300]}"
            raise kw.Wait("PatroniRefused", said, SOON)
        return text


@kw.provider
async def patroni(ctx: kw.Context, identity: Certificate) -> AsyncIterator[Patroni]:
    yield Patroni(ctx, identity)
