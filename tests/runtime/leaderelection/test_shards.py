"""Real processes that share the objects."""

import asyncio
import itertools
import json
import signal
from collections import Counter, defaultdict

import pytest

import kubewright as kw
from kubewright.client.client import rest_client_of
from kubewright.k8s.coordination.v1 import Lease
from kubewright.k8s.core.v1 import ConfigMap
from kubewright.runtime.base import well_known
from kubewright.runtime.leaderelection.shards import ShardElector
from kubewright.testing import eventually
from support.kinds import Widget
from support.processes import Copy, operator_file
from support.world import WRITES, config_map, meta, unique

QUICK = "--deadline=lease=11,lease_renew=9,lease_retry=0.5"
LABEL = well_known.shard_label("op")
# Each pass notes its start and end. A note is one write, so they do not mix.
NOTING = """
    NOTES = os.open(Path(__file__).with_name("notes"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def note(what, name):
        os.write(NOTES, f"{what} {os.environ['ME']} {name}\\n".encode())

    @operator.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        note("began", name := widget.metadata.name)
        try:
            while widget.spec.text == "slow" and not Path(__file__).with_name("go").exists():
                await asyncio.sleep(0.05)
            await asyncio.sleep(0.02)
            if widget.spec.text == "count":
                widget.status.count = len(await ctx.list(Widget)) + len(await ctx.list(ConfigMap))
            metadata = kw.ObjectMeta(name=name)
            await ctx.apply(ConfigMap(metadata=metadata, data={"a": widget.spec.text}))
        finally:
            note("ended", name)

    @operator.background
    async def listen():
        note("began", "(background)")
        try:
            while True:
                await asyncio.sleep(0.05)
                if (path := Path(__file__).with_name("wake")).exists():
                    for name in path.read_text().split():
                        reconcile.wake(name, os.environ["HOME_NAMESPACE"])
                    path.unlink()
        finally:
            note("ended", "(background)")
"""


class Fleet:
    def __init__(self, world, workspace, folder):
        self.world, self.workspace, self.folder = world, workspace, folder
        self.users, self.target = [], operator_file(folder, NOTING)

    def start(self, flag="--shards=3", target=None):
        self.users.append(user := unique("copy"))
        home = self.world.namespace
        kubeconfig = self.world.cluster.kubeconfig_for(user, ["system:masters"], namespace=home)
        env = {"ME": user, "HOME_NAMESPACE": home}
        copy = Copy(
            self.workspace, target or self.target, kubeconfig, "-n", home, flag, QUICK, **env
        )
        copy.user = user
        return copy

    async def hold(self, copies, *slots):
        await eventually(
            lambda: sorted(c.metric("kubewright_shard_slots") for c in copies) == [*slots]
        )

    async def caches(self, copy, kind, count):
        metric = f'kubewright_cached_objects{{resource="{kind}'
        await eventually(lambda: copy.metric(metric) == count)

    def notes(self):
        return [line.split() for line in (self.folder / "notes").read_text().splitlines()]

    def overlaps(self):
        working, found = {}, []
        for what, user, name in self.notes():
            if what == "killed":
                working = {name: other for name, other in working.items() if other != user}
            elif what == "ended":
                del working[name]
            elif working.setdefault(name, user) != user:
                found.append(name)
        return found

    async def kill(self, copy):
        copy.process.kill()
        await copy.exits()
        with (self.folder / "notes").open("a") as notes:
            print("killed", copy.user, "-", file=notes)

    async def is_whole(self):
        async def check():
            children = {
                c.metadata.name: c.data.get("a") for c in await self.world.client.list(ConfigMap)
            }
            for widget in await self.world.client.list(Widget):
                assert children.get(widget.metadata.name) == widget.spec.text
                assert widget.status.observed_generation == widget.metadata.generation
            return True

        await eventually(check)


@pytest.fixture
def fleet(world, workspace, tmp_path):
    return Fleet(world, workspace, tmp_path)


def writers(world, users):
    """For each object, the copies that wrote to it or its child in turn, by the server's log."""
    spans = defaultdict(list)
    for user in users:
        for event in world.cluster.audit_log(user):
            ref = event.get("objectRef", {})
            if event["verb"] in WRITES and ref["resource"] in ("widgets", "configmaps"):
                times = event["requestReceivedTimestamp"], event["stageTimestamp"]
                spans[ref["name"]].append((*times, user))
    for name, found in spans.items():
        for (_, ended, one), (began, _, other) in itertools.pairwise(sorted(found)):
            assert one == other or ended < began, name
    return {n: [u for u, _ in itertools.groupby(s[2] for s in sorted(f))] for n, f in spans.items()}


@pytest.mark.slow
async def test_three_replicas_share_and_nothing_overlaps_or_is_missed(fleet, world):
    copies = [fleet.start() for _ in range(3)]
    await fleet.hold(copies, 40, 40, 40)
    widgets = await asyncio.gather(*(world.widget(f"w{n}", text="0") for n in range(150)))
    await fleet.is_whole()
    for copy in copies:
        assert copy.process.poll() is None, (copy.process.returncode, copy.log)
    began = [
        (user, name) for what, user, name in fleet.notes() if (what, name[0]) == ("began", "w")
    ]
    passes = Counter(user for user, _ in set(began))
    assert (passes.total(), len(began) < 200) == (150, True)
    for copy in copies:
        assert 20 <= passes[copy.user] <= 80
        for kind in ("widgets", "configmaps"):
            await fleet.caches(copy, kind, passes[copy.user])
    assert {len(turns) for turns in writers(world, fleet.users).values()} == {1}

    async def churn():
        for text, widget in enumerate(itertools.cycle(widgets)):
            await world.edit(widget, text=str(text))
            await asyncio.sleep(0.03)

    editing = asyncio.create_task(churn())
    await fleet.kill(copies.pop())
    await fleet.hold(copies, 60, 60)
    copies.append(fleet.start())
    for _ in range(2):
        await fleet.hold(copies, 40, 40, 40)
        copies.append(await fleet.start().ready())
        (old := copies.pop(0)).process.terminate()
        assert await old.exits() == 0
    await fleet.hold(copies, 40, 40, 40)
    editing.cancel()
    await fleet.is_whole()
    assert fleet.overlaps() == []
    assert max(map(len, writers(world, fleet.users).values())) > 1


async def test_a_slot_moves_only_after_its_reconcile_and_reads_stay_whole(fleet, world):
    names = {well_known.slot((world.namespace, f"w{n}")): f"w{n}" for n in range(3000)}
    first = fleet.start("--shards=1")
    slow = await world.widget(names[119], text="slow")
    await eventually(lambda: (fleet.folder / "notes").exists() and len(fleet.notes()) > 1)
    second = fleet.start("--shards=2")
    await fleet.hold([first, second], 60, 60)
    first.process.terminate()
    await fleet.hold([second], 119)
    (fleet.folder / "go").touch()
    await fleet.hold([second], 120)
    third = fleet.start("--shards=2")
    await fleet.hold([second, third], 60, 60)

    wrong = await world.widget(names[100], labels={LABEL: "3"}, text="a")
    await world.widget(names[3], labels={LABEL: "nonsense"}, text="b")
    await fleet.is_whole()
    assert (await world.get(wrong)).to_dict()["metadata"]["labels"] == {LABEL: "100"}
    await world.client.patch(
        config_map(names[100]), {"metadata": {"labels": {well_known.OWNER_SHARD: None}}}
    )
    await eventually(lambda: _has_label(world, names[100]))

    await world.edit(slow, text="count")
    await world.shows(slow, count=3 + len(await world.client.list(ConfigMap)))
    await world.widget(names[4], text="c")
    await fleet.is_whole()
    await world.shows(slow, count=4 + len(await world.client.list(ConfigMap)))

    everywhere = [await world.widget(names[slot], text="d") for slot in range(5, 119, 10)]
    await fleet.is_whole()
    woken, first = {widget.metadata.name for widget in everywhere}, len(fleet.notes())
    (fleet.folder / "next").write_text(" ".join([*woken, "absent"]))
    (fleet.folder / "next").rename(fleet.folder / "wake")
    await eventually(
        lambda: woken <= {n for what, _, n in fleet.notes()[first:] if what == "began"}
    )
    assert {user for _, user, _ in fleet.notes()[first:]} == {second.user, third.user}
    assert fleet.overlaps() == []


@pytest.mark.slow
async def test_an_unsaved_status_is_stored_before_its_slot_moves(fleet, world):
    body = """
        from kubewright.runtime.reconcile import status

        guarded, stuck = status.patch_with_optimistic_lock, Path(__file__).with_name("stuck")

        async def unreliable(*args):
            if stuck.exists():
                stuck.write_text("tried")
                raise kw.Unreachable("no answer")
            return await guarded(*args)

        status.patch_with_optimistic_lock = unreliable

        @operator.reconciler(Widget)
        async def reconcile(widget, ctx):
            widget.status.count = widget.status.count or os.getpid()  # as an outside id would be
    """
    target, stuck = operator_file(fleet.folder, body, "unsaved.py"), fleet.folder / "stuck"
    stuck.touch()
    names = {well_known.slot((world.namespace, f"w{n}")): f"w{n}" for n in range(3000)}
    widgets = [await world.widget(names[slot]) for slot in range(61)]  # one more than it may keep
    first = fleet.start("--shards=2", target)
    await eventually(stuck.read_text)
    second = fleet.start("--shards=2", target)
    await fleet.hold([second], 59)
    stuck.unlink()
    await fleet.hold([first, second], 60, 60)
    for widget in widgets:
        await world.shows(widget, count=first.process.pid)


async def _has_label(world, name):
    return well_known.OWNER_SHARD in (await world.client.get(ConfigMap, name)).metadata.labels


@pytest.mark.slow
async def test_shards_are_turned_on_and_off_by_a_rolling_update(fleet, world):
    widget, alone = await world.widget(text="a"), fleet.start("--leader-elect")
    await fleet.is_whole()
    sharded = await fleet.start("--shards=1").ready()
    await asyncio.sleep(1)
    assert sharded.metric("kubewright_shard_slots") == 0
    alone.process.terminate()
    await fleet.hold([sharded], 120)
    await eventually(lambda: ["ended", sharded.user, "w"] in fleet.notes())
    assert [w for w in world.writes(sharded.user) if w[1] != "leases"] == [
        ("patch", "widgets", "w")
    ]

    alone = await fleet.start("--leader-elect").ready()
    sharded.process.send_signal(signal.SIGSTOP)
    with (fleet.folder / "notes").open("a") as notes:
        print("killed", sharded.user, "-", file=notes)
    await world.edit(widget, text="b")
    await fleet.is_whole()
    sharded.process.send_signal(signal.SIGCONT)
    assert await sharded.exits() == 1
    assert writers(world, fleet.users)["w"] == fleet.users


async def test_someone_elses_objects_are_shared_and_get_no_label(fleet, world):
    body = """
        @operator.reconciler(ConfigMap, labels="wanted", owns=[Secret])
        async def reconcile(source, ctx):
            metadata = kw.ObjectMeta(name=source.metadata.name, labels={"by": os.environ["ME"]})
            await ctx.apply(Secret(metadata=metadata))
    """
    target = operator_file(fleet.folder, body, "theirs.py")
    copies = [fleet.start("--shards=2", target) for _ in range(2)]
    await fleet.hold(copies, 60, 60)
    for n in range(40):
        await world.client.create(ConfigMap(metadata=meta(f"c{n}", labels={"wanted": ""})))
    secrets = 'kubewright_cached_objects{resource="secrets'
    await eventually(lambda: sum(copy.metric(secrets) for copy in copies) == 40)
    assert all(copy.metric(secrets) for copy in copies)
    assert await world.names(ConfigMap, labels=LABEL) == []


async def test_a_lease_that_was_deleted_or_spoiled_is_waited_out(world):
    one, other = (
        ShardElector(rest_client_of(world.client).transport, world.namespace, "l", 1) for _ in "ab"
    )
    assert await one._attempt(30)
    one.won.set()
    assert not await other._attempt(30)
    lease = await world.client.get(Lease, "l")
    assert list(json.loads(lease.metadata.annotations[well_known.SHARDS])) == [
        one.identity,
        other.identity,
    ]
    await world.client.patch(lease, {"metadata": {"annotations": {well_known.SHARDS: "nonsense"}}})
    assert not await other._attempt(30)
    await world.client.delete(lease)
    assert not await other._attempt(30)
    assert not await one._attempt(30)
    assert one.lost
    age_heartbeats(other)
    assert await other._attempt(30)


async def test_an_evicted_replica_comes_back_with_a_new_heartbeat(world):
    watcher, struck = (
        ShardElector(rest_client_of(world.client).transport, world.namespace, "l", 1) for _ in "ab"
    )
    for copy in (watcher, struck, watcher):
        await copy._attempt(30)
    await watcher._update_table(lambda table: table.pop(struck.identity))
    await struck._attempt(30)
    age_heartbeats(watcher)
    await watcher._attempt(30)
    assert (
        struck.identity
        in (await world.client.get(Lease, "l")).metadata.annotations[well_known.SHARDS]
    )


async def test_heartbeats_do_not_collide_and_a_late_one_keeps_its_replica(world):
    one, other = (
        ShardElector(rest_client_of(world.client).transport, world.namespace, "l", 2) for _ in "ab"
    )
    for copy in (one, other, one):
        await copy._attempt(30)
    table = one._live_replicas(before := await one._read())
    await other._store(await other._read(), table)
    await one._store(before, table)
    del table[other.identity]
    with pytest.raises(kw.Invalid):
        await one._store(before, table)


def age_heartbeats(elector):
    """Make it seem to an elector that no heartbeat has changed for longer than a Lease lasts."""
    for name, heartbeat in elector._heartbeats.items():
        elector._heartbeats[name] = heartbeat._replace(seen_at=heartbeat.seen_at - 16)
