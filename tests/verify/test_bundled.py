"""The faults that could leave something behind outside. `make verify` runs every check."""

import pytest

from kubewright.cli.target import load


@pytest.mark.slow
@pytest.mark.timeout(400)
@pytest.mark.parametrize("name", ["cloudflare", "route"])
def test_a_bundled_operator_survives_crashes_and_lost_replies(name, kube_verify):
    report = kube_verify(load(name), only=["crash", "lost-reply"])
    assert report.covered["crash"] > 40
