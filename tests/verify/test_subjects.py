"""Each planted bug is found by the expected check, and a correct operator gets no finding."""

import os

import pytest

from kubewright.testing.verification import Findings
from support.operators import storage_subjects  # noqa: F401 (it adds to BUGGY and SOUND)
from support.operators.subjects import BUGGY, SOUND, Cloud

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", BUGGY)
def test_a_planted_bug_is_caught_at_its_line(name, kube_verify):
    operator, samples, check = BUGGY[name]
    only = [] if check in ("secrets", "clean") else [check]  # The other checks only cost time.
    with pytest.raises(Findings) as caught:
        kube_verify(operator, *samples, stand_ins=[Cloud], first=True, only=only)
    [finding] = caught.value.report.findings
    assert finding.check == check, caught.value
    assert finding.line.text.endswith("# BUG"), caught.value
    assert "correct horse" not in str(caught.value)


def test_volumes_survive_the_checks_for_data_loss_and_the_cluster_stays_usable(kube_verify):
    operator, samples, _ = SOUND["volumes_that_are_pruned"]
    report = kube_verify(operator, *samples, only=["restore", "orphan", "refusal", "rollback"])
    assert (report.covered["restore"], report.covered["orphan"]) == (3, 2)
    assert report.covered["refusal"] >= 8
    assert report.covered["rollback"] == 1
    assert kube_verify(operator, *samples, only=["clean"]).covered["clean"] == 1


@pytest.mark.long
def test_a_refused_write_is_replayed_by_its_case(kube_verify):
    operator, samples, _ = BUGGY["deletes_and_creates_when_refused"]
    with pytest.raises(Findings) as caught:
        kube_verify(operator, *samples, only=["refusal"])
    [finding] = caught.value.report.findings
    with pytest.raises(Findings) as replayed:
        kube_verify(operator, *samples, only=[finding.case])
    assert replayed.value.report.covered["refusal"] == 1
    assert str(replayed.value).count("<- the fault") == 1


@pytest.mark.parametrize("run", range(int(os.environ.get("VERIFY_RUNS", 1))))
@pytest.mark.parametrize("name", SOUND)
@pytest.mark.long
def test_a_sound_operator_passes(name, run, kube_verify):
    operator, samples, _ = SOUND[name]
    report = kube_verify(operator, *samples, stand_ins=[Cloud])
    assert report.covered["crash"] >= 2
    assert report.covered["change"] >= 3
