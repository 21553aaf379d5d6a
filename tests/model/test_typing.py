"""An author's code passes `mypy --strict` with no casts, and their mistakes do not."""

import re
import subprocess
import sys

import pytest

PROGRAM = """
from collections.abc import AsyncIterator
from typing import Annotated, assert_type

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import PodSpec, Secret


class Spec(kw.Model, rules=[kw.Rule("self.size > 0")]):
    size: Annotated[int, kw.Schema(ge=0)] = 1
    image: str
    node: str | None = None


class Status(kw.Status):
    ready: int = 0


class App(kw.Resource, group="a.example.com", version="v1", short_names=["a"]):
    spec: Spec
    status: Status = kw.field(default_factory=Status)


class Odd(kw.Resource, group="a.example.com", version="v1"):
    pass


operator = kw.Operator("a")
by_image = kw.Index(App, lambda app: app.spec.image)


@kw.provider
async def database(url: str) -> AsyncIterator[int]:
    yield 1


@operator.reconciler(App, owns=[Deployment], reads=[by_image], when=lambda a: a.spec.size > 0)
async def reconcile(app: App, ctx: kw.Context) -> None:
    live = await ctx.apply(Deployment())
    assert_type(live.status.ready_replicas, int)
    assert_type(await ctx.get(Secret, "s"), Secret | None)
    assert_type((await ctx.need(Secret, "s")).data["k"], bytes)
    assert_type(await ctx.list(App, where=by_image("a")), list[App])
    assert_type(await ctx.use(database, "url"), int)
    assert_type(kw.from_dict({}, Secret), Secret)
    PodSpec(node_name=app.spec.node or kw.UNSET)
    await ctx.use(database, 1)  # wrong
    app.status.ready = "all"  # wrong
    Spec(size=1)  # wrong
    Deployment(spce=None)  # wrong


@reconcile.finalizer
def clean_up(app: App, ctx: kw.SyncContext) -> None:
    assert_type(ctx.get(Secret, "s"), Secret | None)
    assert_type(ctx.apply(Deployment()), Deployment)
    assert_type(ctx.list(App), list[App])
    assert_type(ctx.use(database, "url"), int)


@operator.reconciler(Odd)  # wrong
async def other(app: App, ctx: kw.Context) -> None: ...


@operator.defaulter(App)
def default(app: App) -> None: ...


@operator.validator(App)
async def validate(app: App, old: App | None) -> None: ...
"""


@pytest.mark.slow
def test_mypy_finds_the_mistakes_and_nothing_else(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    found = {int(line) for line in re.findall(r"program.py:(\d+): error", output)}
    marked = {n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert found == marked, output
