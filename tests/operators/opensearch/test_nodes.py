"""Decisions that need no real node: the API server is real, and OpenSearch is stood in for."""

import json
import types
from datetime import timedelta

import pytest

import kubewright as kw
from kubewright import pki
from kubewright.k8s.apps.v1 import Deployment, StatefulSet
from kubewright.k8s.core.v1 import Pod, Secret
from kubewright.k8s.policy.v1 import PodDisruptionBudget
from kubewright.operators.opensearch import OpenSearchCluster, holds, operator, snapshots
from kubewright.operators.opensearch.samples.stand_ins import Cluster
from kubewright.operators.opensearch.view import Health, Index
from kubewright.testing import eventually
from support.world import secret

DISK = {"size": "1Gi"}
MAIN = {"name": "main", "replicas": 2, "storage": DISK}


class Recorded(Cluster):
    """It notes each node that goes, and what it held then."""

    def __init__(self):
        super().__init__()
        self.restarts, self.health = [], Health("green")

    async def survey(self, pods):
        view = await super().survey(pods)
        view.health = self.health
        return view

    async def flush(self):
        node = json.loads(self.settings[holds.NOTE])["node"]
        assert self.settings[holds.ALLOCATION] == "primaries"
        assert self._home != node
        self.restarts.append(node)


@pytest.fixture
async def site(world):
    fake = Recorded()

    async def reaches(reason="Reconciled", **spec):
        if live := await world.client.get(OpenSearchCluster, "os"):
            await world.edit(live, **spec)
        else:
            live = await world.widget("os", OpenSearchCluster, **{"version": "2.19.1"} | spec)
        return (await world.reaches(live, reason))["message"]

    async with world.run(operator, install_crds=True, stand_ins=[fake]):
        yield types.SimpleNamespace(fake=fake, reaches=reaches)


@pytest.mark.slow
async def test_managers_go_last_a_settled_yellow_passes_and_dashboards_follow(site, world):
    hot = {"name": "hot", "replicas": 1, "roles": ["data"], "maxUnavailable": 0}
    await site.reaches(pools=[MAIN, hot], dashboards={})
    site.fake.health = Health("yellow", initializing_shards=1)
    assert await site.reaches("Recovering", version="3.5.0") == "shards: 1 initializing"
    site.fake.health = Health("red")
    await site.reaches("Red", settings={"a": 1})
    [board] = (await world.client.get(Deployment, "os-dashboards")).spec.template.spec.containers
    assert (site.fake.restarts, board.image[-7:]) == ([], ":2.19.1")
    site.fake.health = Health("yellow")
    await site.reaches(settings={"a": 2})
    assert site.fake.restarts == ["os-hot-0", "os-main-1", "os-main-0"]
    assert (site.fake.settings, site.fake.exclusions) == ({}, [])
    [board] = (await world.client.get(Deployment, "os-dashboards")).spec.template.spec.containers
    assert board.image == "opensearchproject/opensearch-dashboards:3.5.0"
    files = (await world.client.get(Secret, "os-dashboards")).data
    settings = json.loads(files["opensearch_dashboards.yml"])
    assert await site.fake.signs_in(
        settings["opensearch.username"], settings["opensearch.password"]
    )
    assert await world.names(PodDisruptionBudget) == ["os", "os-hot"]


async def test_a_pool_that_is_taken_off_the_list_is_drained_and_a_drain_can_be_called_off(
    site, world
):
    old = MAIN | {"name": "old"}
    await site.reaches(pools=[MAIN, old])
    copies, stuck = site.fake.copies, await site.fake.copies()

    async def never_moving():
        return stuck

    site.fake.copies = never_moving
    await site.reaches("Draining", pools=[MAIN])
    await eventually(lambda: site.fake.settings == {holds.DRAIN: "os-old-1"})
    await site.reaches(pools=[MAIN, old])
    assert site.fake.settings == {}
    site.fake.copies = copies
    await site.reaches(pools=[MAIN])
    assert (await world.names(StatefulSet), site.fake.settings) == (["os-main"], {})


async def test_what_a_person_set_holds_a_restart_up_and_is_kept(site):
    await site.reaches(pools=[MAIN])
    site.fake.settings = {holds.ALLOCATION: "none", holds.REBALANCE: "replicas"}
    await site.reaches("AllocationDisabled", settings={"a": 1})
    site.fake.settings[holds.ALLOCATION] = "all"
    await site.reaches(settings={"a": 2})
    assert site.fake.settings == {holds.ALLOCATION: "all", holds.REBALANCE: "replicas"}


async def test_a_node_with_no_storage_that_is_down_is_spared_while_a_shard_is_missing(site, world):
    await site.reaches(pools=[MAIN, {"name": "hot", "replicas": 1, "roles": ["data"]}])
    down = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    site.fake.health = Health("red")
    await world.client.patch(
        pod := await world.client.get(Pod, "os-hot-0"), down, subresource="status"
    )
    await site.reaches("OnlyCopy", settings={"a": 1})
    assert (await world.get(pod)).metadata.uid == pod.metadata.uid


async def test_a_vote_that_is_needed_is_handed_over_even_if_a_leaving_manager_is_down(site, world):
    await site.reaches(pools=[MAIN | {"replicas": 3}])
    survey, flush, excluded = site.fake.survey, site.fake.flush, []

    async def with_a_dead_voter(pods):
        view = await survey([pod for pod in pods if pod.metadata.name != "os-main-2"])
        view.voters = ["os-main-0", "os-main-1", "os-main-2"]
        return view

    async def noting():
        excluded.extend(site.fake.exclusions)
        await flush()

    site.fake.survey, site.fake.flush = with_a_dead_voter, noting
    await site.reaches(pools=[MAIN], settings={"a": 1})
    assert excluded == ["os-main-1", "os-main-0"]


async def test_versions_settings_and_other_data_are_refused(site):
    await site.reaches(version="2.18.0", pools=[MAIN | {"replicas": 1}])
    assert "go to 2.19 first" in await site.reaches("SkippedVersion", version="3.0.0")
    site.fake._indices.append(Index("ancient", 1, "1.3.0"))
    site.fake.flush = Cluster().flush  # a lone node keeps its shard
    await site.reaches(version="2.19.1")
    assert "reindex ancient" in await site.reaches("OldIndex", version="3.0.0")
    nested = {"discovery": {"type": "single-node"}}
    assert "discovery.type" in await site.reaches(
        "InvalidSetting", version="2.19.1", settings=nested
    )
    site.fake._uuid = "another"
    await site.reaches("OtherData", settings=None)


@pytest.mark.slow
async def test_nodes_trust_a_new_authority_before_any_presents_its_certificate(site, world):
    await site.reaches(pools=[MAIN])
    authority = pki.new_authority("own", timedelta(1))
    pair = pki.issue(authority, "own", timedelta(1), hosts=[f"os.{world.namespace}.svc"])
    values = {"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": authority.certificate}
    await world.client.create(secret("own", **{k: v.decode() for k, v in values.items()}))
    seen, flush = [], site.fake.flush

    async def noting():
        data = (await world.client.get(Secret, "os-nodes")).data
        seen.append((data["tls.crt"] == pair.certificate, data["subjects"].split()))
        await flush()

    site.fake.flush = noting
    await site.reaches(tls={"secretName": "own"})
    await eventually(lambda: len(seen) == 6)
    both = [b"CN=node", b"CN=own"]
    assert seen[::2] == [(False, both), (True, both), (True, [b"CN=own"])]


@pytest.mark.slow
async def test_only_this_clusters_oldest_scheduled_snapshots_are_deleted(site, monkeypatch):
    await site.fake.take_snapshot("s3", "scheduled-by-someone-else", {})
    repository = {"name": "s3", "type": "s3", "schedule": "0 0 * * *", "keep": 2}
    today = kw.now()
    for days in range(3):
        monkeypatch.setattr(snapshots.kw, "now", lambda days=days: today + timedelta(days))
        await site.reaches(pools=[MAIN], snapshots=[repository | {"indices": [f"a{days}"]}])
        name = f"{today + timedelta(days):%Y%m%d}-0000"
        await eventually(lambda name=name: any(s.endswith(name) for s in site.fake._snapshots))
    await eventually(lambda: len(site.fake._snapshots) == 3)
    assert "scheduled-by-someone-else" in site.fake._snapshots
    assert not any(f"{today:%Y%m%d}" in name for name in site.fake._snapshots)


async def test_a_setting_is_text_to_kubernetes(site, world):
    await site.reaches(pools=[MAIN], settings={"node.attr.a": "$(POD_IP)"}, plugins=["$(POD_IP)"])
    [main] = (await world.client.get(Pod, "os-main-0")).spec.containers
    assert (json.loads(main.env[0].value)["node.attr.a"], main.command[-1]) == ("$$(POD_IP)",) * 2
