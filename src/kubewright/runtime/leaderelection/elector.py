"""Leader election on a Lease. It follows client-go, so the two can compete for the same Lease.

Times are taken from this machine's monotonic clock alone. A Lease cannot stop a request that has
already been sent. So a leader gives up some time before a standby may replace it, in which its last
requests can land.
"""

import asyncio
import contextlib
import logging
import math
import random
import socket
import time
import uuid
from datetime import UTC
from typing import Any

import msgspec

from kubewright.client.errors import AlreadyExists, Conflict
from kubewright.client.rest.endpoint import Endpoint
from kubewright.client.rest.transport import Transport
from kubewright.model.errors import Error
from kubewright.model.scalars import MicroTime
from kubewright.runtime.base.apis import LEASE

log = logging.getLogger("kubewright.leader")


class LeadershipLost(Error):
    """This replica may no longer act."""


def clock() -> float:
    """Return a monotonic time. Where the system allows, it counts while the machine sleeps."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class LeaderElector:
    """Takes and renews a Lease, so that one replica at a time may act."""

    def __init__(self, transport: Transport, namespace: str, name: str) -> None:
        self.namespace = namespace
        self.name = name
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self.won = asyncio.Event()
        self.has_stood_by = False
        self.error: Error | None = None
        """Why the Lease cannot be read or written, as against being someone else's."""
        self._endpoint = Endpoint(transport, LEASE)
        self._deadlines = transport.deadlines
        self._leading_until = 0.0
        self._seen: dict[str, Any] = {}
        """The Lease's spec as it was last read. `_seen_at` is when we saw it change.
        """
        self._seen_at = 0.0

    @property
    def leading(self) -> bool:
        return clock() < self._leading_until

    @property
    def lost(self) -> bool:
        return self.won.is_set() and not self.leading

    def check(self) -> None:
        if not self.leading:
            raise LeadershipLost(
                f"this replica does not hold the Lease {self.namespace}/{self.name}"
            )

    async def run(self) -> None:
        """Stand by, then lead, and raise `LeadershipLost` when that ends."""
        retry = self._deadlines.lease_retry
        while not await self._attempt(self._deadlines.lease_renew / 2):
            self.has_stood_by = True
            await asyncio.sleep(retry * random.uniform(1, 1.2))
        log.info("Leading as %s", self.identity)
        self.won.set()
        while self.leading:
            await asyncio.sleep(min(retry, self._leading_until - clock()))
            if self.leading:
                await self._attempt(
                    min(self._deadlines.lease_renew / 2, self._leading_until - clock())
                )
        cause = self.error or "another replica has it, or this one was held up for too long"
        raise LeadershipLost(f"lost the Lease {self.namespace}/{self.name}: {cause}")

    def prepare_to_stop(self) -> None:
        """Prepare to stop. A leader keeps its Lease until `release`."""

    async def release(self) -> None:
        """Let a standby take over at once. Call it only when no work remains."""
        if not self.leading:
            return
        self.won.clear()
        self._leading_until = 0
        with contextlib.suppress(Error, TimeoutError):
            async with asyncio.timeout(self._deadlines.lease_retry):
                lease = await self._read()
                if lease and lease["spec"].get("holderIdentity") == self.identity:
                    lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1}
                    await self._write(lease)

    async def _attempt(self, timeout: float) -> bool:
        began = clock()
        try:
            async with asyncio.timeout(timeout):
                held = await self._acquire_or_renew()
        except (AlreadyExists, Conflict):
            return False
        except (Error, TimeoutError) as error:
            failure = error if isinstance(error, Error) else Error("no answer in time")
            if str(failure) != str(self.error):
                log.warning("Cannot use the Lease %s/%s: %s", self.namespace, self.name, failure)
            self.error = failure
            return False
        self.error = None
        # The time counts from before the request. Leadership that has run out is never resumed,
        # since a standby may have acted meanwhile.
        self._leading_until = began + self._deadlines.lease_renew if held and not self.lost else 0
        return self.leading

    async def _acquire_or_renew(self) -> bool:
        lease = await self._read() or {"metadata": {"name": self.name}, "spec": {}}
        spec = lease["spec"]
        now = MicroTime.now(UTC)
        # An empty spec is not noted, since a deleted Lease may have a holder who has not noticed.
        if spec and spec != self._seen:
            known_holders = "", self.identity, self._seen.get("holderIdentity")
            if spec.get("holderIdentity") not in known_holders:
                log.info("Standing by: %s leads", spec.get("holderIdentity"))
            self._seen = dict(spec)
            self._seen_at = clock()
        holder = self._seen.get("holderIdentity")
        expiry = self._seen_at + self._seen.get("leaseDurationSeconds", self._deadlines.lease)
        if holder and holder != self.identity and clock() < expiry:
            return False
        if holder != self.identity:
            transitions = spec.get("leaseTransitions", -1) + 1
            spec |= {"acquireTime": now, "leaseTransitions": transitions}
        duration = math.ceil(self._deadlines.lease)
        spec |= {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": duration,
            "renewTime": now,
        }
        await self._write(lease)
        return True

    async def _read(self) -> dict[str, Any] | None:
        raw = await self._endpoint.get(self.namespace, self.name, urgent=True)
        return None if raw is None else {"spec": {}, **msgspec.json.decode(raw)}

    async def _write(self, lease: dict[str, Any]) -> None:
        """Store the Lease. It goes back whole, so its resourceVersion guards the write."""
        if "resourceVersion" in lease["metadata"]:
            await self._endpoint.call("PUT", self.namespace, self.name, body=lease, urgent=True)
        else:
            await self._endpoint.call("POST", self.namespace, body=lease, urgent=True)
