"""A cluster that has no primary says what is wrong with its members."""

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import Pod
from kubewright.operators.postgres.clients.agent import VolumeUsage
from kubewright.operators.postgres.clients.patroni import ClusterState
from kubewright.operators.postgres.instances.observation import Observation
from kubewright.workloads import Member


@pytest.mark.parametrize(
    ("volumes", "trouble"),
    [
        ({}, ""),
        ({"db-0": VolumeUsage(used_percent=94)}, ""),
        ({"db-0": VolumeUsage(used_percent=99)}, "; db-0 has a full disk"),
        ({"db-0": VolumeUsage(wal_used_percent=99)}, "; db-0 has a full disk"),
    ],
)
def test_a_full_disk_is_named_although_its_pod_stays_ready(volumes, trouble):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    pod = kw.from_dict({"metadata": {"name": "db-0"}, "status": status}, Pod)
    members = [Member("db-0", pod), Member("db-1")]
    observed = Observation(members, ClusterState(), patroni=None, agent=None, volumes=volumes)
    with pytest.raises(kw.Wait) as raised:
        observed.require_primary()
    assert raised.value.message == f"no member accepts writes{trouble}; db-1 has no pod yet"
