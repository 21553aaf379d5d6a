"""Every planted bug is caught by the check for its kind, and no sound operator is accused."""

import os

import pytest

from kubewright.testing.verification import Findings
from support import storage_subjects  # noqa: F401 (it adds to BUGGY and SOUND)
from support.subjects import BUGGY, SOUND, Cloud

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", BUGGY)
def test_a_planted_bug_is_caught_at_its_line(name, kube_verify):
    operator, samples, check = BUGGY[name]
    only = [] if check in ("secrets", "clean") else [check]  # to be quick
    with pytest.raises(Findings) as caught:
        kube_verify(operator, *samples, stand_ins=[Cloud], first=True, only=only)
    [finding] = caught.value.report.findings
    assert finding.check == check, caught.value
    assert finding.line.text.endswith("# BUG"), caught.value
    assert "correct horse" not in str(caught.value)


@pytest.mark.parametrize("run", range(int(os.environ.get("VERIFY_RUNS", 1))))
@pytest.mark.parametrize("name", SOUND)
@pytest.mark.long
def test_a_sound_operator_passes(name, run, kube_verify):
    operator, samples, _ = SOUND[name]
    report = kube_verify(operator, *samples, stand_ins=[Cloud])
    assert report.covered["crash"] >= 2
    assert report.covered["change"] >= 3
