"""`immutable=True` inside lists and maps: a real server accepts the CRD, and guards the field."""

from datetime import datetime
from typing import Annotated, Literal

import pytest

import kubewright as kw
from kubewright.manifests.cluster import apply
from kubewright.model.base import ModelMeta
from kubewright.model.schema.openapi import schema_of
from support.world import crd_of, unique

FIXED = kw.Schema(immutable=True)


def model(defaults=(), **hints):
    body = {"__annotations__": hints, "__module__": __name__, **dict(defaults)}
    return ModelMeta("Part", (kw.Model,), body)


def keyed(item, limit=None):
    return Annotated[list[item], kw.Schema(keys=["name"], max_length=limit)]


def kind_with(spec_type):
    class Machine(kw.Resource, group=f"{unique()}.test", version="v1"):
        spec: spec_type

    return Machine


def in_list(hint, limit=None):
    return keyed(model(name=str, inner=hint), limit)


SHAPES = {
    "list": (in_list, lambda v: [{"name": "a", "inner": v}]),
    "bounded list": (lambda h: in_list(h, 100), lambda v: [{"name": "a", "inner": v}]),
    "map": (lambda h: dict[str, h], lambda v: {"a": v}),
    "list in a map": (
        lambda h: dict[str, in_list(h)],
        lambda v: {"a": [{"name": "a", "inner": v}]},
    ),
    "map in a bounded list in a map": (
        lambda h: dict[str, in_list(dict[str, h], 1000)],
        lambda v: {"a": [{"name": "a", "inner": {"a": v}}]},
    ),
}
VALUES = {
    "text": (str, "a" * 100_000, "b"),
    "limited": (Annotated[str, kw.Schema(max_length=253)], "a", "b"),
    "choice": (Literal["a", "b" * 90], "a", "b" * 90),
    "number": (int, 1, 2),
    "either": (kw.IntOrString, 1, "1"),
    "quantity": (kw.Quantity, "1Gi", "2Gi"),
    "blob": (bytes, "AAE=", "AAI="),
    "time": (datetime, "2020-01-01T00:00:00Z", "2021-01-01T00:00:00Z"),
    "items": (list[str], ["a"], ["a", "b"]),
    "pairs": (dict[str, str], {"a": "b"}, {"a": "c"}),
    "part": (model(text=str), {"text": "a"}, {"text": "b"}),
}


@pytest.mark.parametrize("shape", SHAPES)
async def test_a_field_of_any_type_is_guarded(bare_world, shape):
    wrap_type, wrap = SHAPES[shape]
    hints = {name: wrap_type(Annotated[hint, FIXED]) for name, (hint, _, _) in VALUES.items()}
    kind = kind_with(model(note=str, **hints))
    await apply(bare_world.client, [crd_of(kind)])
    spec = {name: wrap(first) for name, (_, first, _) in VALUES.items()}
    obj = await bare_world.widget("m", kind, note="a", **spec)
    await bare_world.edit(obj, note="b")
    for name, (_, _, second) in VALUES.items():
        with pytest.raises(kw.Invalid, match=rf"spec\.{name}.*is immutable"):
            await bare_world.edit(obj, **{name: wrap(second)})


async def test_many_optional_fields_are_guarded_in_a_long_list(bare_world):
    hints = {f"n{n}": Annotated[int | None, FIXED] for n in range(30)}
    hints |= {f"s{n}": Annotated[str | None, FIXED] for n in range(30)}
    kind = kind_with(model(disks=keyed(model(dict.fromkeys(hints), name=str, **hints))))
    await apply(bare_world.client, [crd_of(kind)])
    disks = [{"name": f"d{n}", "s0": "east"} for n in range(200)]
    obj = await bare_world.widget("m", kind, disks=disks)
    await bare_world.edit(obj, disks=[{"name": "new", "s0": "west"}, *disks[:0:-1]])
    for changed in ({"s0": "west"}, {}, {"s0": "east", "n7": 1}):
        with pytest.raises(kw.Invalid, match="is immutable"):
            await bare_world.edit(obj, disks=[{"name": "d1", **changed}])


@pytest.mark.parametrize(
    ("hint", "limit"),
    [(int, None), (Annotated[str, kw.Schema(max_length=16)], None), (str, 31)],
    ids=["number", "short", "few"],
)
async def test_a_schema_that_the_server_accepts_as_it_is_stays_so(bare_world, hint, limit):
    kind = kind_with(model(disks=in_list(Annotated[hint, FIXED], limit)))
    disks = schema_of(kind)["properties"]["spec"]["properties"]["disks"]
    [rule] = disks["items"]["properties"]["inner"]["x-kubernetes-validations"]
    assert (rule["rule"], disks.get("maxItems")) == ("self == oldSelf", limit)
    await apply(bare_world.client, [crd_of(kind)])


@pytest.mark.parametrize(
    ("hint", "message"),
    [
        (dict[str, list[Annotated[str, FIXED]]], "give the list kw.Schema"),
        (in_list(in_list(Annotated[str, FIXED], 5000), 5000), "a smaller kw.Schema"),
    ],
    ids=["plain list in a map", "limits too large"],
)
def test_what_the_server_would_refuse_fails_at_once(hint, message):
    with pytest.raises(kw.DefinitionError, match=f"Machine.spec.disks.*{message}"):
        kind_with(model(disks=hint))
