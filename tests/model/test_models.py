"""Models tell unset from null and zero, and convert to and from JSON without loss."""

import copy
import json
import pickle
from datetime import UTC, datetime, timedelta
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import Container, Pod, PodSpec, Volume
from kubewright.model.codec import decode
from kubewright.model.wire.patch import json_patch, rebase
from kubewright.operators.hello import HelloApp


class Inner(kw.Model):
    ready_replicas: int = 3
    host_ip: str = kw.field(default="", name="hostIP")
    maybe: int | None = 5
    tags: list[str] = ["a"]  # noqa: RUF012


class Outer(kw.Model):
    name: str
    inner: Inner = kw.field(default_factory=Inner)
    extra: dict[str, Any] = kw.field(default_factory=dict)


def test_unset_null_and_zero_are_three_things():
    assert Inner().to_dict() == {}
    assert Inner(ready_replicas=0, maybe=None).to_dict() == {"readyReplicas": 0, "maybe": None}
    assert Inner(ready_replicas=3, host_ip="a").to_dict() == {"readyReplicas": 3, "hostIP": "a"}
    assert (Inner().maybe, Inner(maybe=None).maybe) == (5, None)
    assert Inner(ready_replicas=3) != Inner() == Inner(ready_replicas=kw.UNSET)


def test_a_field_can_be_unset_again():
    inner = Inner(ready_replicas=1)
    assert kw.is_set(inner, "ready_replicas")
    del inner.ready_replicas
    assert (inner.ready_replicas, kw.is_set(inner, "ready_replicas")) == (3, False)


def test_reading_through_unset_parts_gives_zeros_and_sets_nothing():
    deployment = Deployment()
    assert deployment.status.ready_replicas == 0
    assert deployment.spec.template.spec.containers == []
    assert deployment.metadata.deletion_timestamp is None
    assert deployment.to_dict() == {"apiVersion": "apps/v1", "kind": "Deployment"}


def test_writing_through_unset_parts_sets_the_whole_path():
    pod = Pod()
    first = pod.metadata.labels
    second = pod.metadata.labels
    first["a"] = "1"
    second["b"] = "2"
    pod.spec.containers.append(Container(name="c"))
    pod.spec.security_context.run_as_user = 0
    pod.metadata.finalizers += ["f"]
    assert pod.to_dict() == {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"labels": {"a": "1", "b": "2"}, "finalizers": ["f"]},
        "spec": {"containers": [{"name": "c"}], "securityContext": {"runAsUser": 0}},
    }
    assert (
        kw.from_dict(pod.to_dict()) == pod == copy.deepcopy(pod) == pickle.loads(pickle.dumps(pod))
    )


def test_a_misspelt_field_is_refused_on_an_unset_part_too():
    pod = Pod()
    for part in pod, pod.spec, pod.spec.security_context:
        with pytest.raises(AttributeError, match="run_as_usr"):
            part.run_as_usr = 0
    assert pod == Pod()


def test_an_unset_part_is_falsy_and_stays_unset_when_passed_on():
    present = kw.from_dict({"emptyDir": {}}, Volume)
    assert present.empty_dir
    assert not present.host_path
    assert Volume(empty_dir=present.empty_dir, host_path=present.host_path) == present
    assert PodSpec(tolerations=PodSpec().tolerations).to_dict() == {}


def test_a_mutable_default_is_not_shared():
    Inner().tags.append("b")
    assert Inner().tags == ["a"]


def test_a_required_field_is_required():
    with pytest.raises(TypeError, match="name"):
        Outer()
    with pytest.raises(kw.DecodeError, match="not a valid Outer: Object missing required field"):
        kw.from_dict({}, Outer)


def test_nulls_and_unknown_fields_and_values_come_back_as_they_were():
    data = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"creationTimestamp": None, "labels": None},
        "spec": {"restartPolicy": "Later", "containers": [{"env": None, "future": {"a": None}}]},
        "beyond": [1],
    }
    for pod in (kw.from_dict(data), decode(json.dumps(data).encode(), Pod)):
        assert isinstance(pod.spec.containers[0], Container)
        assert (pod.metadata.labels, pod.spec.containers[0].env) == ({}, [])
        assert pod.to_dict() == data == pickle.loads(pickle.dumps(pod)).to_dict()


def test_from_dict_shares_nothing_with_its_input():
    data = {"name": "a", "extra": {"list": [1]}, "unknown": [1]}
    outer = kw.from_dict(data, Outer)
    outer.extra["list"].append(2)
    outer.to_dict()["unknown"].append(2)
    assert data == {"name": "a", "extra": {"list": [1]}, "unknown": [1]}


@pytest.mark.parametrize(
    ("data", "cls", "message"),
    [
        ([], None, "expected an object, not list"),
        ({}, None, "no apiVersion and kind"),
        ({"apiVersion": "a.io/v1", "kind": "Nope"}, None, "no class for Nope in a.io/v1"),
        ({"apiVersion": "apps/v1", "kind": "PersistentVolumeClaim"}, None, "no class for"),
        ({"kind": "Pod"}, Deployment, "expected apps/v1 Deployment"),
        ({"spec": {"replicas": "1"}}, Deployment, r"got `str` - at `\$.spec.replicas`"),
        ({"resources": {"limits": {"cpu": "lots"}}}, Container, "Expected a quantity"),
    ],
)
def test_bad_data_is_refused_with_the_cause(data, cls, message):
    with pytest.raises(kw.DecodeError, match=message):
        kw.from_dict(data, cls)


def test_from_dict_finds_an_imported_kind():

    data = {"apiVersion": "hello.kubewright.dev/v1", "kind": "HelloApp", "spec": {"image": "a"}}
    assert (type(app := kw.from_dict(data)), app.spec.size, app.to_dict()) == (HelloApp, 1, data)


def test_quantities_compare_by_value_and_keep_their_spelling():
    q = kw.Quantity
    assert q("1024Mi") == q("1Gi") > q("1G") > q(5) > q("500m") == q(0.5) == q("5e-1")
    assert (int(q("1.5Ki")), int(q("100m")), q("1E").value) == (1536, 1, 10**18)
    assert [str(x) for x in (q("1Gi") * 0.5, q("250m") + q("1"), q("1") - q("1"))] == [
        "512Mi",
        "1250m",
        "0",
    ]
    data = {"resources": {"limits": {"a": "1024Mi", "b": 2}}}
    assert kw.from_dict(data, Container).to_dict() == data


@pytest.mark.parametrize("text", ["", "1 Gi", "1GB", "Gi", "1e99999", "1\n", "１", True])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="quantity"):
        kw.Quantity(text)


def test_durations_and_micro_times():
    assert kw.Duration("1d12h") == timedelta(hours=36) == copy.deepcopy(kw.Duration("1.5d"))
    with pytest.raises(ValueError, match="duration"):
        kw.Duration("7 days")

    class Times(kw.Model):
        at: kw.MicroTime
        since: datetime
        wait: kw.Duration

    data = {"at": "2020-01-01T00:00:00.000000Z", "since": "2020-01-01T00:00:00Z", "wait": "90s"}
    times = kw.from_dict(data, Times)
    assert (times.at, times.to_dict()) == (datetime(2020, 1, 1, tzinfo=UTC), data)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["", "a"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "b/c", "~1"]), inner, max_size=3)
    ),
)


@given(JSON, JSON)
def test_a_json_patch_turns_old_into_new(old, new):
    root = {"": json.loads(json.dumps(old))}
    for step in json_patch(old, new):
        *path, last = [p.replace("~1", "/").replace("~0", "~") for p in step["path"].split("/")]
        holder = root
        for part in path:
            holder = holder[int(part) if isinstance(holder, list) else part]
        key = int(last) if isinstance(holder, list) else last
        if step["op"] == "remove":
            del holder[key]
        else:
            holder[key] = step["value"]
    assert json.dumps(root[""], sort_keys=True) == json.dumps(new, sort_keys=True)


def test_rebase_keeps_both_sides_edits():
    old = {"a": 1, "b": {"c": 1}, "d": 1}
    ours = {"a": 1, "b": {"c": 2}}
    theirs = {"a": 7, "b": {"c": 1, "e": 1}, "d": 1, "f": 1}
    assert rebase(old, ours, theirs) == {"a": 7, "b": {"c": 2, "e": 1}, "f": 1}
