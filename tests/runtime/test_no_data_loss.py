"""A model-based test: whatever happens around it, the operator deletes only what was given up.

The model records, by resourceVersion, when each child's name was wanted and when it was given up.
Watches record when each object was created and deleted. Comparing the two needs no timing.

MODEL_SECONDS and MODEL_SEED set its length and its choices; `make model` runs it for half an hour.
The seed fixes the random choices, though not the timing of what answers them.
"""

import asyncio
import contextlib
import os
import random
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap, Namespace, PersistentVolumeClaim, Secret
from kubewright.manifests.installation import out_of_cluster_installation
from kubewright.manifests.options import Options
from kubewright.testing import LocalCluster, Relay, eventually
from kubewright.testing.runner import install
from support.backups import backed_up, collect_garbage
from support.kinds import Widget, WidgetSpec
from support.operators import modelled
from support.operators.modelled import REMOTE
from support.processes import Copy
from support.released import released_source
from support.world import World, meta

SECONDS = int(os.environ.get("MODEL_SECONDS", "40"))
SEED = int(os.environ.get("MODEL_SEED", "1"))
STEPS_IN_A_ROUND = 50
HOMES = "one", "two"
VAULT = "vault"
"""A namespace with copies of children, and no parents."""
SLOTS = [(namespace, name) for namespace in HOMES for name in ("x", "y", "z")]
ITEMS = "a", "b", "c", REMOTE
KINDS = ConfigMap, PersistentVolumeClaim, Secret
OURS = "kubewright.dev/operator"
DEADLINES = (
    "lease=4,lease_renew=3,lease_retry=0.25,request=3,watch_silence=4,retry_max=1,shutdown=2"
)


class Loss(AssertionError):
    """Something that was wanted, or that was not the operator's, was deleted or overwritten."""


class Key(NamedTuple):
    kind: str
    namespace: str
    name: str


class Wish(NamedTuple):
    """From this resourceVersion on, a name is wanted by a parent, given up, or orphaned."""

    version: int
    parent_uid: str | None
    is_given_up: bool = False


@dataclass
class History:
    """The life of one object."""

    key: Key
    created: int
    made_for: str
    data: object
    deleted: int | None = None


def key_of(obj):
    return Key(obj.kind, obj.metadata.namespace, obj.metadata.name)


def version_of(obj):
    return int(obj.metadata.resource_version)


def owners_of(obj):
    return [owner.uid for owner in obj.metadata.owner_references]


def keys_wanted_by(widget):
    namespace, name = widget.metadata.namespace, widget.metadata.name
    keys = {Key("Secret", namespace, f"{name}-login")}
    for item in widget.spec.items:
        child = modelled.child_for(widget, item)
        keys.add(Key(child.kind, child.metadata.namespace or namespace, child.metadata.name))
    return keys


class Model:
    """What the user has asked for, and what may therefore be deleted."""

    def __init__(self):
        self.parents = {}
        self.wishes = defaultdict(list)
        self.histories = {}
        self.made_by_user, self.deleted_by_user, self.cascaded = set(), set(), set()
        self.overwritten = []
        self.settled_at = 0

    def set_parent(self, widget):
        slot = widget.metadata.namespace, widget.metadata.name
        before = keys_wanted_by(self.parents[slot]) if slot in self.parents else set()
        self.parents[slot] = widget
        for key in keys_wanted_by(widget):
            self.wishes[key].append(Wish(version_of(widget), widget.metadata.uid))
        for key in before - keys_wanted_by(widget):
            self.wishes[key].append(Wish(version_of(widget), None, is_given_up=True))

    def remove_parent(self, slot, version, cascades):
        widget = self.parents.pop(slot)
        for key in keys_wanted_by(widget):
            self.wishes[key].append(Wish(version, None, is_given_up=cascades))
        if cascades:
            self.cascaded.add(widget.metadata.uid)

    def observe(self, event):
        obj = event.object
        data = obj.to_dict().get("data")
        made_for = obj.metadata.labels["kubewright.dev/owner-uid"]
        new = History(key_of(obj), version_of(obj), made_for, data)
        history = self.histories.setdefault(obj.metadata.uid, new)
        if data != history.data:
            self.overwritten.append(history.key)
        if history.deleted is None and (event.type == "DELETED" or obj.metadata.deletion_timestamp):
            history.deleted = version_of(obj)

    def check_deletions(self):
        """Return how many deletions were the cluster's, once each is found to be allowed."""
        ended = {uid: h for uid, h in self.histories.items() if (h.deleted or 0) > self.settled_at}
        judged = {uid: h for uid, h in ended.items() if uid not in self.deleted_by_user}
        for uid, history in judged.items():
            if not self.may_be_deleted(uid, history):
                raise Loss(f"{history} was deleted; its name's wishes: {self.wishes[history.key]}")
        if self.overwritten:
            raise Loss(f"the data of {self.overwritten} was changed")
        return len(judged)

    def may_be_deleted(self, uid, history):
        wishes, since = self.wishes[history.key], max(history.created, self.settled_at)
        if any(wish.is_given_up and since <= wish.version <= history.deleted for wish in wishes):
            return True
        # An operator that lags can still create a child that its parent no longer wants.
        earlier = [wish for wish in wishes if wish.version < history.created]
        is_late = not earlier or earlier[-1].parent_uid != history.made_for
        return is_late and uid not in self.made_by_user and history.created > self.settled_at


class Run:
    """Two leader-elected replicas behind a relay, and a user who does things at random."""

    def __init__(self, cluster, relay, client, environment):
        self.cluster, self.relay, self.client = cluster, relay, client
        self.world, self.model = World(cluster, client), Model()
        self.dice, self.done = random.Random(SEED), Counter()
        self.environment, self.backups, self.stalls = environment, [], []
        self.replicas, self.ended = [self.start_replica(), self.start_replica()], []

    def start_replica(self):
        kubeconfig = self.relay.kubeconfig_for("system:serviceaccount:default:modelled")
        flags = "--leader-elect", f"--deadline={DEADLINES}"
        workspace = self.cluster.workspace
        return Copy(workspace, modelled.__file__, kubeconfig, *flags, **self.environment)

    async def restart_replicas(self):
        while True:
            for index, replica in enumerate(self.replicas):
                if replica.process.poll() is not None:
                    self.cluster.workspace.stop(replica.process)
                    self.ended.append(replica)
                    self.replicas[index] = self.start_replica()
            await asyncio.sleep(0.2)

    async def record(self, kind):
        async for event in self.client.watch(kind, namespace=kw.ALL_NAMESPACES, labels=OURS):
            self.model.observe(event)

    async def children(self, namespace=kw.ALL_NAMESPACES):
        lists = [await self.client.list(kind, namespace=namespace, labels=OURS) for kind in KINDS]
        return [child for found in lists for child in found]

    async def version_now(self):
        marker = ConfigMap(metadata=meta("marker"), data={"at": str(time.time_ns())})
        return version_of(await self.client.apply(marker))

    async def create_as_user(self, obj):
        with contextlib.suppress(kw.AlreadyExists):
            created = await self.client.create(obj)
            self.model.made_by_user.add(created.metadata.uid)
            return created
        return None

    async def edit(self, slot, size=1):
        spec = {"items": self.dice.sample(ITEMS, self.dice.randint(0, 4)), "size": size}
        if slot in self.model.parents:
            self.model.set_parent(await self.client.patch(self.model.parents[slot], {"spec": spec}))
            return
        widget = Widget(metadata=meta(slot[1], namespace=slot[0]), spec=WidgetSpec(**spec))
        if created := await self.create_as_user(widget):  # The last one may be terminating.
            self.model.set_parent(created)

    async def edit_to_be_refused(self, slot):
        await self.edit(slot, size=0)

    async def copy_child(self, slot):
        for child in self.dice.sample(found := await self.children(slot[0]), min(len(found), 1)):
            renamed = {"name": f"copy-{self.dice.getrandbits(32)}"}
            place = self.dice.choice(
                [renamed, {"namespace": VAULT}, {"namespace": VAULT} | renamed]
            )
            if await self.create_as_user(backed_up(child, **place)):
                self.done["copies made"] += 1

    async def back_up(self, slot):
        if widget := self.model.parents.get(slot):
            children = await self.children(slot[0])
            children = [c for c in children if widget.metadata.uid in owners_of(c)]
            self.backups = [*self.backups[-9:], (widget, children)]

    async def restore(self, slot):
        """The backup may be from this namespace or from the other."""
        fitting = [backup for backup in self.backups if backup[0].metadata.name == slot[1]]
        if slot in self.model.parents or not fitting:
            return
        widget, children = self.dice.choice(fitting)
        for child in children:
            await self.create_as_user(backed_up(child, slot[0]))
        if restored := await self.create_as_user(backed_up(widget, slot[0])):
            self.model.set_parent(restored)
            self.done["parents restored"] += 1

    async def delete(self, slot, propagation="Background"):
        if widget := self.model.parents.get(slot):
            version = await self.version_now()
            await collect_garbage(self.world)  # It orphans only the children that it has heard of.
            await self.client.delete(widget, propagation=propagation)
            self.model.remove_parent(slot, version, cascades=propagation != "Orphan")
            self.done[f"{propagation} deletions"] += 1

    async def orphan(self, slot):
        await self.delete(slot, "Orphan")

    async def lag(self, slot):
        url = self.dice.choice(["widgets", "widgets", "persistentvolumeclaims", "secrets", ""])
        if self.dice.random() < 0.5:
            self.relay.delay(self.dice.uniform(0.05, 2), method="WATCH", url=url)
        else:
            self.stalls.append(self.relay.stall(method="WATCH", url=url))

    async def refuse_writes(self, slot):
        match = {"method": "POST|PATCH|DELETE", "url": "widgets|claims|secrets|configmaps"}
        match["times"] = self.dice.randint(1, 6)
        if code := self.dice.choice([403, 500, None]):
            self.relay.answer(code, **match)
        else:
            self.relay.lose_reply(**match)

    async def heal(self, slot=None):
        self.relay.clear()
        while self.stalls:
            self.stalls.pop().clear()

    def leader(self):
        return next((it for it in self.replicas if "Leading as" in it.log), self.replicas[0])

    async def crash(self, slot):
        self.leader().process.kill()

    async def change_leader(self, slot):
        self.leader().process.terminate()

    async def play_round(self):
        weights = {
            self.edit: 30,
            self.edit_to_be_refused: 4,
            self.copy_child: 6,
            self.back_up: 10,
            self.restore: 16,
            self.delete: 6,
            self.orphan: 6,
            self.lag: 6,
            self.refuse_writes: 6,
            self.heal: 6,
            self.crash: 1,
            self.change_leader: 2,
        }
        for step in self.dice.choices(list(weights), list(weights.values()), k=STEPS_IN_A_ROUND):
            await step(self.dice.choice(SLOTS))
            self.done[step.__name__] += 1
            await asyncio.sleep(self.dice.choice([0, 0.02, 0.1, 0.4]))
        await self.heal()
        for widget in list(self.model.parents.values()):
            if widget.spec.size == 0:
                self.model.set_parent(await self.client.patch(widget, {"spec": {"size": 1}}))
        try:
            children = await eventually(self.converged, 120)
        finally:
            version = await self.version_now()
            self.done["deletions judged"] += self.model.check_deletions()
        self.model.settled_at = version
        await self.tidy_up(children)

    async def converged(self):
        widgets = await self.client.list(Widget, namespace=kw.ALL_NAMESPACES)
        children = await self.children()
        uids = {widget.metadata.uid for widget in self.model.parents.values()}
        assert {widget.metadata.uid for widget in widgets} == uids, "a parent is still terminating"
        assert not [c for c in children if c.metadata.deletion_timestamp]
        assert not [c for c in children if set(owners_of(c)) - uids], "garbage is left"
        made = [c for c in children if c.metadata.uid not in self.model.made_by_user]
        remote = [c for c in made if c.metadata.namespace == REMOTE]
        made_for = {key_of(c): c.metadata.labels["kubewright.dev/owner-uid"] for c in remote}
        assert not self.model.cascaded & set(made_for.values()), "a remote child is left"
        for widget in widgets:
            assert kw.is_ready(widget), widget.to_dict()
            owned = {key_of(c) for c in children if widget.metadata.uid in owners_of(c)}
            owned |= {key for key, uid in made_for.items() if uid == widget.metadata.uid}
            assert owned == keys_wanted_by(widget), widget.to_dict()
        # The record must have caught up too, or a deletion could be judged in the wrong round.
        recorded = {uid for uid, history in self.model.histories.items() if not history.deleted}
        assert recorded == {child.metadata.uid for child in children}
        return children or [None]

    async def tidy_up(self, children):
        """Delete some copies and orphans, as their owner would in the end."""
        wanted = {key for widget in self.model.parents.values() for key in keys_wanted_by(widget)}
        for child in filter(None, children):
            if key_of(child) not in wanted and self.dice.random() < 0.6:
                self.model.deleted_by_user.add(child.metadata.uid)
                await self.client.delete(child)


async def play(seconds, **environment):
    with LocalCluster(node=False) as cluster, Relay(cluster) as relay:
        options = Options(name="modelled", namespace="default")
        await install(cluster, out_of_cluster_installation(modelled.operator, options))
        async with kw.Client(cluster.kubeconfig, field_manager="user") as client:
            for namespace in (*HOMES, VAULT, REMOTE):
                await client.create(Namespace(metadata=meta(namespace)))
            run = Run(cluster, relay, client, environment)
            jobs = [run.restart_replicas(), *map(run.record, KINDS)]
            tasks = [asyncio.create_task(job) for job in jobs]
            try:
                await collect_garbage(run.world)
                deadline = time.monotonic() + seconds
                while time.monotonic() < deadline or run.done["rounds"] < 3:
                    await run.play_round()
                    run.done["rounds"] += 1
            except AssertionError as error:
                error.add_note("\n".join(replica.log[-6000:] for replica in run.replicas))
                raise
            finally:
                for task in tasks:
                    task.cancel()
                print(dict(run.done))
            return run.done, "".join(replica.log for replica in run.replicas + run.ended)


@pytest.mark.slow
@pytest.mark.timeout(SECONDS + 600)
async def test_nothing_wanted_or_foreign_is_deleted_and_all_converges():
    done, logs = await play(SECONDS)
    assert "Traceback" not in logs, logs[logs.find("Traceback") :][:3000]
    for tried in ("copies made", "parents restored", "Orphan deletions", "deletions judged"):
        assert done[tried], tried


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.timeout(900)
async def test_the_model_catches_the_released_version(tmp_path):
    with pytest.raises(Loss) as caught:
        await play(300, PYTHONPATH=released_source(tmp_path))
    print(caught.value)
