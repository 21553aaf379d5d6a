"""Edits, deletions and every fault at once, and then the exact end state.

SOAK_SECONDS, SOAK_OBJECTS and SOAK_SEED set its size; `make soak` runs the full one. The seed fixes
what is done and in which order, though not the timing of what answers.
"""

import asyncio
import contextlib
import os
import random
import threading
import time
from collections import Counter

import psutil
import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap, Namespace, Secret
from kubewright.manifests.installation import out_of_cluster_installation
from kubewright.manifests.options import Options
from kubewright.testing import LocalCluster, Relay, eventually
from kubewright.testing.runner import install
from support.kinds import Widget, WidgetSpec
from support.operators import soaked
from support.processes import Copy
from support.world import meta

SECONDS = int(os.environ.get("SOAK_SECONDS", "60"))
OBJECTS = int(os.environ.get("SOAK_OBJECTS", "50"))
SEED = int(os.environ.get("SOAK_SEED", "1"))
DEADLINES = "lease=8,lease_renew=5,lease_retry=0.5,request=2.5,watch_silence=5,retry_max=5"
OURS = {"kubewright.dev/operator": "soak"}


class Soak:
    def __init__(self, cluster, relay, client, outside):
        self.cluster, self.relay, self.client, self.outside = cluster, relay, client, outside
        self.kubeconfig = relay.kubeconfig_for("system:serviceaccount:default:soak")
        self.copies, self.ended = [self.start(), self.start()], []
        self.done, self.faulting = Counter(), threading.Lock()

    def start(self):
        flags = "--leader-elect", f"--deadline={DEADLINES}", "--log-level=warning"
        workspace = self.cluster.workspace
        return Copy(workspace, soaked.__file__, self.kubeconfig, *flags, OUTSIDE=str(self.outside))

    async def supervise(self):
        """As a kubelet would."""
        while True:
            for place, copy in enumerate(self.copies):
                if copy.process.poll() is not None:
                    self.cluster.workspace.stop(copy.process)
                    self.ended.append(copy)
                    self.copies[place] = self.start()
            await asyncio.sleep(0.5)

    async def change(self, dice, name):
        action = dice.choices(["edit", "delete", "tamper", "remove child"], [12, 4, 1, 1])[0]
        spec = WidgetSpec(text=str(dice.random()), items=dice.sample("abc", dice.randint(0, 3)))
        child = ConfigMap(metadata=meta(f"{name}-a"))
        with contextlib.suppress(kw.Error):
            if action == "edit":
                await self.client.apply(Widget(metadata=meta(name), spec=spec), force=True)
            elif action == "tamper":
                await self.client.patch(child, {"data": {"text": "tampered"}})
            else:
                await self.client.delete(
                    Widget(metadata=meta(name)) if action == "delete" else child
                )
            self.done[action] += 1

    async def churn(self, dice):
        while True:
            await self.change(dice, f"w{dice.randrange(OBJECTS)}")
            await asyncio.sleep(0.1)

    async def disturb(self, dice, harsh):
        relay = self.relay
        faults = {
            "cut": lambda: relay.cut(),
            "stall": lambda: relay.stall(method="WATCH"),
            "expire": lambda: (relay.expire(times=3), relay.cut(method="WATCH")),
            "delay": lambda: relay.delay(2, method="WATCH"),
            "throttle": lambda: relay.throttle(1, url="widgets|configmaps|secrets", times=20),
            "lose replies": lambda: relay.lose_reply(method="POST|PATCH|DELETE", times=10),
            "error": lambda: relay.answer(500, url="widgets|configmaps|secrets", times=10),
        }
        if harsh:
            faults |= {"kill": self.kill_leader, "restart": self.cluster.restart_apiserver}
            faults |= {"kill either": lambda: dice.choice(self.copies).process.kill()}
        while True:
            for name in dice.sample(sorted(faults), len(faults)):  # each comes up in every round
                await asyncio.to_thread(self.inflict, faults[name])
                self.done[name] += 1
                await asyncio.sleep(dice.uniform(1, 5))
                relay.clear()

    def inflict(self, fault):
        with self.faulting:
            fault()

    def leader(self):
        return next((c for c in self.copies if c.metric("leader_election_master_status")), None)

    def kill_leader(self):
        (self.leader() or self.copies[0]).process.kill()

    async def storm(self, seconds, harsh):
        dice = [random.Random(f"{SEED} {harsh} {n}") for n in range(2)]
        tasks = [
            asyncio.create_task(job) for job in (self.churn(dice[0]), self.disturb(dice[1], harsh))
        ]
        await asyncio.wait(tasks, timeout=seconds, return_when="FIRST_COMPLETED")
        for task in tasks:
            assert task.cancel(), task.exception()
        await asyncio.to_thread(self.faulting.acquire)  # a restart that has begun is finished
        self.faulting.release()
        self.relay.clear()
        try:
            await eventually(self.all_is_right, 240)
        except AssertionError as error:
            error.add_note("\n".join(copy.log[-3000:] for copy in self.copies))
            raise

    async def all_is_right(self):
        try:
            widgets = await self.client.list(Widget)
            maps = await self.client.list(ConfigMap, namespace=kw.ALL_NAMESPACES, labels=OURS)
            secrets = await self.client.list(Secret)
        except kw.Error as error:  # the server may be in mid-restart
            raise AssertionError(error) from None
        assert not [w.metadata.name for w in widgets if w.metadata.deletion_timestamp], (
            "stuck finalizers"
        )
        behind = [w for w in widgets if not kw.is_ready(w) or w.status.seen != w.spec.text]
        assert not behind, f"{len(behind)} are behind, such as {[w.to_dict() for w in behind[:3]]}"
        wanted = {}
        for w in widgets:
            places = [("default", f"{w.metadata.name}-{item}") for item in w.spec.items]
            wanted |= dict.fromkeys(
                [*places, ("elsewhere", w.metadata.name)], (w.metadata.uid, w.spec.text)
            )
        assert {
            (c.metadata.namespace, c.metadata.name): (owner(c), c.data["text"]) for c in maps
        } == wanted
        assert sorted(map(owner, secrets)) == sorted(w.metadata.uid for w in widgets), (
            "duplicates or orphans"
        )
        outside = {path.name: path.read_text() for path in self.outside.iterdir()}
        assert outside == {w.metadata.uid: w.spec.text for w in widgets}
        return widgets


def owner(child):
    return child.metadata.labels["kubewright.dev/owner-uid"]


@pytest.mark.slow
@pytest.mark.timeout(SECONDS + 900)
async def test_soak(tmp_path):
    with LocalCluster(node=False) as cluster, Relay(cluster) as relay:
        await install(
            cluster,
            out_of_cluster_installation(soaked.operator, Options(name="soak", namespace="default")),
        )
        async with kw.Client(cluster.kubeconfig, field_manager="user") as client:
            await client.create(Namespace(metadata=meta("elsewhere")))
            widgets = [Widget(metadata=meta(f"w{n}"), spec=WidgetSpec()) for n in range(OBJECTS)]
            await asyncio.gather(*map(client.apply, widgets))
            soak = Soak(cluster, relay, client, tmp_path)
            supervisor = asyncio.create_task(soak.supervise())
            await soak.storm(SECONDS * 0.6, harsh=True)
            # Memory can only be judged in a process that lives on, so the rest kills nothing.
            leader, sizes = await eventually(soak.leader), []
            sampler = asyncio.create_task(sample(leader, sizes))
            await soak.storm(SECONDS * 0.4, harsh=False)
            sampler.cancel(), supervisor.cancel()
            logs = "".join(copy.log for copy in soak.copies + soak.ended)
    print(f"\n{dict(soak.done)}; {len(soak.ended)} exits; MiB: {sizes[:: len(sizes) // 8 or 1]}")
    assert "Traceback" not in logs, logs[logs.find("Traceback") :][:3000]
    assert len(sizes) > 10
    assert sizes[-1] - sizes[len(sizes) // 2] < 4


async def sample(copy, sizes):
    began = time.monotonic()
    while copy.process.poll() is None and time.monotonic() - began < SECONDS:
        sizes.append(round(psutil.Process(copy.process.pid).memory_info().rss / 2**20, 1))
        await asyncio.sleep(0.25)
