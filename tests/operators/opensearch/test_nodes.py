"""Decisions that need no real node: the API server is real, and OpenSearch is stood in for."""

import asyncio
import json
import types
from datetime import timedelta

import pytest

import kubewright as kw
from kubewright import pki
from kubewright.k8s.apps.v1 import Deployment, StatefulSet
from kubewright.k8s.core.v1 import PersistentVolumeClaim, Pod, Secret
from kubewright.k8s.policy.v1 import PodDisruptionBudget
from kubewright.operators.opensearch import OpenSearchCluster, OpenSearchRestore, operator
from kubewright.operators.opensearch.client.state import Health, Index
from kubewright.operators.opensearch.features import snapshots
from kubewright.operators.opensearch.nodes import overrides, renewals
from kubewright.operators.opensearch.samples.stand_ins import FakeOpenSearch
from kubewright.testing import eventually
from support.world import secret

DISK = {"size": "1Gi"}
MAIN = {"name": "main", "replicas": 2, "storage": DISK}


class RecordingOpenSearch(FakeOpenSearch):
    """A fake that records each restart, and checks that the node was ready for it."""

    def __init__(self):
        super().__init__()
        self.restarts = []
        self.health = Health("green")
        self.disk_used_percent = 0

    async def read_state(self, pods):
        state = await super().read_state(pods)
        state.health = self.health
        for node in state.nodes.values():
            node.disk_used_percent = self.disk_used_percent
        return state

    async def flush(self):
        node = json.loads(self.settings[overrides.OVERRIDE_SETTING])["node"]
        assert self.settings[overrides.ALLOCATION_SETTING] == "primaries"
        assert self._shard_node != node
        self.restarts.append(node)


@pytest.fixture
async def search(world):
    fake = RecordingOpenSearch()

    async def reaches(reason="Reconciled", **spec):
        """Create or edit the cluster. Wait for this reason, and return its message."""
        live = await world.client.get(OpenSearchCluster, "os")
        if live:
            await world.edit(live, **spec)
        else:
            live = await world.widget("os", OpenSearchCluster, **{"version": "2.19.1"} | spec)
        return (await world.reaches(live, reason))["message"]

    async with world.run(operator, install_crds=True, stand_ins=[fake]):
        yield types.SimpleNamespace(fake=fake, reaches=reaches)


@pytest.mark.slow
async def test_managers_go_last_a_settled_yellow_passes_and_dashboards_follow(search, world):
    hot = {"name": "hot", "replicas": 1, "roles": ["data"], "maxUnavailable": 0}
    await search.reaches(pools=[MAIN, hot], dashboards={})
    search.fake.health = Health("yellow", initializing_shards=1)
    message = await search.reaches("Recovering", version="3.5.0")
    assert message == "waiting for shards to recover: 1 initializing"
    search.fake.health = Health("red")
    await search.reaches("Red", settings={"a": 1})
    [dashboards] = (
        await world.client.get(Deployment, "os-dashboards")
    ).spec.template.spec.containers
    assert (search.fake.restarts, dashboards.image[-7:]) == ([], ":2.19.1")
    search.fake.health = Health("yellow")
    await search.reaches(settings={"a": 2})
    assert search.fake.restarts == ["os-hot-0", "os-main-1", "os-main-0"]
    assert (search.fake.settings, search.fake.voting_exclusions) == ({}, [])
    [dashboards] = (
        await world.client.get(Deployment, "os-dashboards")
    ).spec.template.spec.containers
    assert dashboards.image == "opensearchproject/opensearch-dashboards:3.5.0"
    files = (await world.client.get(Secret, "os-dashboards")).data
    settings = json.loads(files["opensearch_dashboards.yml"])
    assert await search.fake.can_sign_in(
        settings["opensearch.username"], settings["opensearch.password"]
    )
    assert await world.names(PodDisruptionBudget) == ["os", "os-hot"]


async def test_a_pool_that_is_taken_off_the_list_is_drained_and_a_drain_can_be_called_off(
    search, world
):
    old = MAIN | {"name": "old"}
    await search.reaches(pools=[MAIN, old])
    list_shards = search.fake.list_shards
    stuck = await list_shards()

    async def never_moving():
        return stuck

    search.fake.list_shards = never_moving
    await search.reaches("Draining", pools=[MAIN])
    await eventually(lambda: search.fake.settings == {overrides.DRAIN_SETTING: "os-old-1"})
    await search.reaches(pools=[MAIN, old])
    assert search.fake.settings == {}
    search.fake.list_shards = list_shards
    await search.reaches(pools=[MAIN])
    assert (await world.names(StatefulSet), search.fake.settings) == (["os-main"], {})


async def test_what_a_person_set_holds_a_restart_up_and_is_kept(search):
    await search.reaches(pools=[MAIN])
    search.fake.settings = {
        overrides.ALLOCATION_SETTING: "none",
        overrides.REBALANCE_SETTING: "replicas",
    }
    await search.reaches("AllocationDisabled", settings={"a": 1})
    search.fake.settings[overrides.ALLOCATION_SETTING] = "all"
    await search.reaches(settings={"a": 2})
    assert search.fake.settings == {
        overrides.ALLOCATION_SETTING: "all",
        overrides.REBALANCE_SETTING: "replicas",
    }


async def test_a_node_with_no_storage_that_is_down_is_spared_while_a_shard_is_missing(
    search, world
):
    await search.reaches(pools=[MAIN, {"name": "hot", "replicas": 1, "roles": ["data"]}])
    down = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    search.fake.health = Health("red")
    pod = await world.client.get(Pod, "os-hot-0")
    await world.client.patch(pod, down, subresource="status")
    await search.reaches("OnlyCopy", settings={"a": 1})
    assert (await world.get(pod)).metadata.uid == pod.metadata.uid


async def test_a_down_node_whose_pvc_is_being_deleted_is_spared_while_a_shard_is_missing(
    search, world
):
    await search.reaches(pools=[MAIN])
    pod = await world.client.get(Pod, "os-main-1")
    pvcs = await world.client.list(PersistentVolumeClaim)
    [pvc] = [pvc for pvc in pvcs if pvc.metadata.name.endswith("os-main-1")]
    search.fake.health = Health("red")
    await world.client.delete(pvc)  # Only the pod keeps it from going.
    down = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    await world.client.patch(pod, down, subresource="status")
    await search.reaches("OnlyCopy", settings={"a": 1})
    assert (await world.get(pod)).metadata.uid == pod.metadata.uid


async def test_a_vote_that_is_needed_is_handed_over_even_if_a_leaving_manager_is_down(
    search, world
):
    await search.reaches(pools=[MAIN | {"replicas": 3}])
    read_state = search.fake.read_state
    flush = search.fake.flush
    excluded = []

    async def with_a_dead_voter(pods):
        state = await read_state([pod for pod in pods if pod.metadata.name != "os-main-2"])
        state.voters = ["os-main-0", "os-main-1", "os-main-2"]
        return state

    async def recording_flush():
        excluded.extend(search.fake.voting_exclusions)
        await flush()

    search.fake.read_state = with_a_dead_voter
    search.fake.flush = recording_flush
    await search.reaches(pools=[MAIN], settings={"a": 1})
    assert excluded == ["os-main-1", "os-main-0"]


async def test_versions_settings_and_other_data_are_refused(search):
    await search.reaches(version="2.18.0", pools=[MAIN | {"replicas": 1}])
    assert "go to 2.19 first" in await search.reaches("SkippedVersion", version="3.0.0")
    search.fake._indices.append(Index("ancient", 1, "1.3.0"))
    search.fake.flush = FakeOpenSearch().flush  # a lone node keeps its shard
    await search.reaches(version="2.19.1")
    assert "reindex ancient" in await search.reaches("OldIndex", version="3.0.0")
    nested = {"discovery": {"type": "single-node"}}
    assert "discovery.type" in await search.reaches(
        "InvalidSetting", version="2.19.1", settings=nested
    )
    search.fake._uuid = "another"
    await search.reaches("OtherData", settings=None)


@pytest.mark.slow
async def test_nodes_trust_a_new_authority_before_any_presents_its_certificate(search, world):
    await search.reaches(pools=[MAIN])
    authority = pki.new_authority("own", timedelta(1))
    pair = pki.issue(authority, "own", timedelta(1), hosts=[f"os.{world.namespace}.svc"])
    values = {"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": authority.certificate}
    await world.client.create(secret("own", **{k: v.decode() for k, v in values.items()}))
    seen = []
    flush = search.fake.flush

    async def recording_flush():
        data = (await world.client.get(Secret, "os-nodes")).data
        seen.append((data["tls.crt"] == pair.certificate, data["subjects"].split()))
        await flush()

    search.fake.flush = recording_flush
    await search.reaches(tls={"secretName": "own"})
    await eventually(lambda: len(seen) == 6)
    both = [b"CN=node", b"CN=own"]
    assert seen[::2] == [(False, both), (True, both), (True, [b"CN=own"])]


@pytest.mark.slow
async def test_only_this_clusters_oldest_scheduled_snapshots_are_deleted(search, monkeypatch):
    await search.fake.take_snapshot("s3", "scheduled-by-someone-else", {})
    repository = {"name": "s3", "type": "s3", "schedule": "0 0 * * *", "keep": 2}
    today = kw.now()
    for days in range(3):
        monkeypatch.setattr(snapshots.kw, "now", lambda days=days: today + timedelta(days))
        await search.reaches(pools=[MAIN], snapshots=[repository | {"indices": [f"a{days}"]}])
        name = f"{today + timedelta(days):%Y%m%d}-0000"
        await eventually(lambda name=name: any(s.endswith(name) for s in search.fake._snapshots))
    await eventually(lambda: len(search.fake._snapshots) == 3)
    assert "scheduled-by-someone-else" in search.fake._snapshots
    assert not any(f"{today:%Y%m%d}" in name for name in search.fake._snapshots)


async def test_a_restore_never_overwrites_an_index(search, world):
    await search.reaches(pools=[MAIN], snapshots=[{"name": "s3", "type": "s3"}])
    await search.fake.take_snapshot("s3", "last-night", {})
    spec = {"cluster": "os", "repository": "s3"}
    await world.reaches(await world.widget("over", OpenSearchRestore, **spec), "IndexExists")
    await world.reaches(await world.widget("beside", OpenSearchRestore, prefix="old-", **spec))
    assert [index.name for index in await search.fake.list_indices()] == ["logs", "old-logs"]


async def test_a_setting_is_text_to_kubernetes(search, world):
    await search.reaches(pools=[MAIN], settings={"node.attr.a": "$(POD_IP)"}, plugins=["$(POD_IP)"])
    [main] = (await world.client.get(Pod, "os-main-0")).spec.containers
    assert (json.loads(main.env[0].value)["node.attr.a"], main.command[-1]) == ("$$(POD_IP)",) * 2


async def test_no_pod_is_evicted_while_shards_recover(search, world):
    async def allows(count):
        return (await world.client.get(PodDisruptionBudget, "os")).spec.max_unavailable == count

    await search.reaches(pools=[MAIN])
    search.fake.health = Health("yellow", initializing_shards=1)
    await search.reaches(security={"passwordRotation": "1"})
    assert await allows(0)
    search.fake.health = Health("yellow")
    await eventually(lambda: allows(1))


async def test_a_full_disk_is_named(search):
    search.fake.disk_used_percent = 96
    assert "the volume of os-main-0 is 96% full" in await search.reaches("DiskFull", pools=[MAIN])


async def test_losing_the_passwords_secret_changes_no_password(search, world):
    await search.reaches(pools=[MAIN], dashboards={}, security={"passwordRotation": "1"})
    old = await world.client.get(Secret, "os-passwords")
    await world.client.delete(old)
    await world.gone(old)
    assert (await world.exists(Secret, "os-passwords")).data == old.data


async def test_a_renewal_restarts_only_a_node_that_does_not_load_it(search, world, monkeypatch):
    async def supply(days):
        pair = pki.issue(authority, "own", timedelta(days), hosts=[f"os.{world.namespace}.svc"])
        data = {"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": authority.certificate}
        await world.client.apply(Secret(metadata=kw.ObjectMeta(name="own"), data=data))
        return pair.expires

    async def expiries():
        return {"os-main-0": new, "os-main-1": old}

    async def is_reloading():
        status = (await world.client.get(OpenSearchCluster, "os")).status
        return status.condition("CertificateLoaded").reason == "Reloading"

    authority = pki.new_authority("own", timedelta(9))
    old = await supply(1)
    await world.client.create(secret("keys", key="value"))
    keystore = [{"name": "a", "secret": {"name": "keys", "key": "key"}}]
    await search.reaches(pools=[MAIN], tls={"secretName": "own"}, keystore=keystore)
    await eventually(lambda: "CertificateLoaded" in world.kubectl("get", "os", "-o=yaml"))
    new = await supply(2)
    search.fake.certificate_expiries = expiries
    await search.reaches(security={"passwordRotation": "1"})
    await eventually(is_reloading)
    await asyncio.sleep(1)  # Kubernetes stores times in whole seconds.
    assert search.fake.restarts == []
    monkeypatch.setattr(renewals, "RELOAD_TIMEOUT", timedelta(0))
    await search.reaches(security={"passwordRotation": "2"})
    await eventually(lambda: search.fake.restarts)
    await search.reaches(security={"passwordRotation": "3"})
    assert search.fake.restarts == ["os-main-1"]


async def test_zones_are_all_or_none(search, world):
    first = MAIN | {"zone": "a", "placement": {"nodeSelector": {"disk": "ssd"}}}
    second = {"name": "b", "replicas": 1, "roles": ["data"], "tier": "warm"}
    assert "b needs a zone" in await search.reaches("InvalidSetting", pools=[first, second])
    await search.reaches(pools=[first, second | {"zone": "b"}])
    pod = (await world.client.get(Pod, "os-main-0")).spec
    assert pod.node_selector == {"disk": "ssd", "topology.kubernetes.io/zone": "a"}
    settings = json.loads(pod.containers[0].env[0].value)
    assert settings["cluster.routing.allocation.awareness.attributes"] == "zone"


async def test_a_restore_leaves_out_what_a_cluster_makes_for_itself(search, world):
    await search.reaches(pools=[MAIN], snapshots=[{"name": "s3", "type": "s3"}])
    await search.fake.take_snapshot("s3", "last-night", {})
    search.fake._snapshots["last-night"].indices = [".a", "top_queries-1", "audit-1", "topics"]
    spec = {"cluster": "os", "repository": "s3", "indices": ["*", "-audit-*"]}
    await world.reaches(request := await world.widget("all", OpenSearchRestore, **spec))
    assert (await world.status(request))["indices"] == ["topics"]
