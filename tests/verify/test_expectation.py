"""What is generated is no difference, but how generated values relate to each other is."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubewright.model.patch import json_patch, patched
from kubewright.testing.verifier.oracle.expectation import Expectation

SEEDS = st.integers(0, 2**32)


def world(seed, workers=3):
    rng = random.Random(seed)

    def token():
        return "".join(rng.choices("abcdefXYZ0123-_./+", k=rng.randint(12, 20)))

    password, id, names = token(), token(), [f"w-{token()}" for _ in range(workers)]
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


def mismatches(seed, state):
    found = Expectation([world(f"a{seed}"), world(f"b{seed}")]).mismatches(state, lambda _: False)
    return [mismatch.path[1] for mismatch in found]


@given(SEEDS)
def test_another_clean_run_matches(seed):
    assert mismatches(seed, world(seed)) == []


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
    state = world(seed)
    damage(state["create"])
    assert kind in mismatches(seed, state)


JSON = st.recursive(
    st.none() | st.integers() | st.text("a/~1"),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("a/~01"), inner, max_size=3)
    ),
    max_leaves=10,
)


@given(JSON, JSON)
def test_a_patch_leads_from_one_value_to_the_other(old, new):
    assert patched({"x": old}, json_patch({"x": old}, {"x": new})) == {"x": new}
