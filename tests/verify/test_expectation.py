"""Generated values may differ between runs, but those that were equal must stay equal."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubewright.testing.verifier.oracle.expectation import Expectation, no_excuse

SEEDS = st.integers(0, 2**32)


def clean_run(seed, workers=3):
    """Return the snapshots of a run whose names, password and ID depend on the seed."""
    rng = random.Random(seed)

    def token():
        return "".join(rng.choices("abcdefXYZ0123-_./+", k=rng.randint(12, 20)))

    password = token()
    id = token()
    names = [f"w-{token()}" for _ in range(workers)]
    children = {name: {"metadata": {"name": name}, "role": "worker"} for name in names}
    name = f"boss-{token()}"
    children[name] = {"metadata": {"name": name}, "role": "boss"}
    rng.shuffle(names)
    state = {
        "ConfigMap": dict(sorted(children.items())),
        "Secret": {"login": {"password": password, "uri": f"db://u:{password}@{id}"}},
        "Shop": {"a": {"status": {"id": id, "workers": names, "boss": name, "size": 3}}},
        "outside": {"cloud": {id: {"password": password}}},
    }
    return {"create": state}


def differing_kinds(seed, state):
    expectation = Expectation([clean_run(f"a{seed}"), clean_run(f"b{seed}")])
    return [mismatch.kind for mismatch in expectation.mismatches(state, no_excuse)]


@given(SEEDS)
def test_another_clean_run_matches(seed):
    assert differing_kinds(seed, clean_run(seed)) == []


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("outside", lambda s: next(iter(s["outside"]["cloud"].values())).update(password="x" * 14)),
        ("outside", lambda s: s["outside"]["cloud"].update(another={"password": "y" * 14})),
        ("Secret", lambda s: s["Secret"]["login"].update(uri="db://u:stale-password@host")),
        ("Secret", lambda s: s["Secret"].clear()),
        ("Shop", lambda s: s["Shop"]["a"]["status"].update(size=4)),
        ("Shop", lambda s: s["Shop"]["a"]["status"].update(boss="boss-of-another-run")),
        ("ConfigMap", lambda s: s["ConfigMap"].popitem()),
    ],
)
@given(seed=SEEDS)
def test_damage_is_seen_among_generated_values(kind, damage, seed):
    state = clean_run(seed)
    damage(state["create"])
    assert kind in differing_kinds(seed, state)
