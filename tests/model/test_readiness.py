"""`is_ready` understands the built-in kinds, and survives any status of an external one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kubewright as kw
from kubewright.cli.commands.dev.display import status_cells
from kubewright.insight.plan.changes import change_between
from kubewright.insight.why.causes import causes_in_status
from kubewright.model.resource import Api, untyped
from support.kinds import Widget

FULL = {"observedGeneration": 2, "replicas": 2, "readyReplicas": 2, "availableReplicas": 2}
ROLLED = FULL | {"updatedReplicas": 2}


def condition(type, status="True", **more):
    fields = {"reason": "A", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    return {
        "observedGeneration": 2,
        "conditions": [{"type": type, "status": status} | fields | more],
    }


@pytest.mark.parametrize(
    ("kind", "spec", "status", "ready"),
    [
        ("apps/v1 Deployment", {"replicas": 2}, ROLLED, True),
        ("apps/v1 Deployment", {"replicas": 2}, ROLLED | {"observedGeneration": 1}, False),
        ("apps/v1 Deployment", {"replicas": 2}, ROLLED | {"replicas": 3}, False),
        ("apps/v1 Deployment", {"replicas": 2}, FULL, False),
        ("apps/v1 Deployment", {"replicas": 0}, {}, False),
        ("apps/v1 Deployment", {"replicas": 0}, {"observedGeneration": 2}, True),
        (
            "apps/v1 StatefulSet",
            {"replicas": 2, "updateStrategy": {"type": "OnDelete"}},
            FULL,
            True,
        ),
        ("apps/v1 DaemonSet", {}, {"observedGeneration": 2, "desiredNumberScheduled": 1}, False),
        ("batch/v1 Job", {}, condition("Complete"), True),
        ("batch/v1 Job", {}, condition("Failed"), False),
        ("v1 Pod", {}, {}, False),
        ("v1 PersistentVolumeClaim", {}, {"phase": "Pending"}, False),
        ("v1 Service", {"type": "LoadBalancer"}, {}, False),
        ("v1 Service", {}, {}, True),
        ("v1 ServiceAccount", {}, {}, True),
        (f"{Widget.__api__.api_version} Widget", {}, {}, False),
        (f"{Widget.__api__.api_version} Widget", {}, condition("Ready"), True),
        (
            f"{Widget.__api__.api_version} Widget",
            {},
            condition("Ready", observedGeneration=1),
            False,
        ),
    ],
)
def test_is_ready(kind, spec, status, ready):
    head = dict(zip(("apiVersion", "kind"), kind.split(), strict=True))
    obj = kw.from_dict(head | {"metadata": {"generation": 2}, "spec": spec, "status": status})
    assert kw.is_ready(obj) is ready
    obj.metadata.deletion_timestamp = kw.now()
    assert not kw.is_ready(obj)


def external(group, kind, **body):
    cls = untyped(Api(group, "v1", kind, "things", external=True))
    return kw.from_dict({"metadata": {"name": "a", "generation": 2}, **body}, cls)


@pytest.mark.parametrize(
    ("status", "ready"),
    [
        (condition("Ready") | {"observedGeneration": "2"}, True),
        (condition("Ready") | {"observedGeneration": "1"}, False),
        (condition("Ready") | {"observedGeneration": 1.0}, False),
        (condition("Ready") | {"observedGeneration": "7d9f8c6b5"}, True),
        (condition("Ready", "False") | {"observedGeneration": "7d9f8c6b5"}, False),
        (condition("Ready", observedGeneration="1"), False),
        (condition("Ready", observedGeneration=None), True),
        (condition("Ready", True), True),
        (condition("Ready", False), False),
        ({"conditions": {"Ready": {"status": "False"}}}, False),
        ({"conditions": [None, "Ready", {"type": "Ready", "status": "False"}]}, False),
        ("Running", True),
    ],
)
def test_an_unconventional_status_is_understood(status, ready):
    assert kw.is_ready(external("example.com", "Rollout", status=status)) is ready


KEYS = (
    "observedGeneration conditions type status phase loadBalancer ingress replicas readyReplicas "
    "updatedReplicas updateStrategy rollingUpdate partition desiredNumberScheduled Ready"
)
WORDS = st.sampled_from(["Ready", "True", "1", "²", "9" * 5000, "Bound", ""])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats(-9, 9) | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
    max_leaves=8,
)
CONDITION = st.fixed_dictionaries(
    {"type": st.just("Ready")}, optional={"status": ANY_JSON, "observedGeneration": ANY_JSON}
)
STATUS = ANY_JSON | st.fixed_dictionaries(
    {}, optional={"observedGeneration": ANY_JSON, "conditions": st.lists(CONDITION | ANY_JSON)}
)


@given(ANY_JSON, STATUS)
def test_nothing_that_reads_a_foreign_status_raises(spec, status):
    builtin = [("apps", "StatefulSet"), ("apps", "DaemonSet"), ("", "Service"), ("", "Namespace")]
    for group, kind in (*builtin, ("example.com", "Rollout"), ("example.com", "Deployment")):
        obj = external(group, kind, spec=spec, status=status)
        assert kw.is_ready(obj) in (True, False)
    data = obj.to_dict()
    list(causes_in_status(data))
    status_cells(obj)
    assert change_between(data, data, status=True) is None
    assert change_between(data, data) is None
