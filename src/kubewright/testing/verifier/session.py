"""From an operator and its samples to a report."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from kubewright.client.client import Client
from kubewright.client.errors import ApiError
from kubewright.manifests import rbac
from kubewright.manifests.crd import crds
from kubewright.manifests.options import Options
from kubewright.model.errors import Error
from kubewright.runtime.base.apis import CRD
from kubewright.runtime.operator import Operator
from kubewright.testing.cluster import LocalCluster
from kubewright.testing.runner import install, serving_webhooks
from kubewright.testing.stand_in import StandIn
from kubewright.testing.verifier.cases.runner import Enough, Examiner
from kubewright.testing.verifier.checks import registry as checks
from kubewright.testing.verifier.harness.changes import Change
from kubewright.testing.verifier.harness.cluster import Stage, restored_namespace
from kubewright.testing.verifier.harness.process import Nursery
from kubewright.testing.verifier.harness.run import Setting
from kubewright.testing.verifier.harness.samples import Ident, is_parent, kind_of
from kubewright.testing.verifier.oracle.oracle import Judge
from kubewright.testing.verifier.protocol import Json
from kubewright.testing.verifier.report import Report
from kubewright.testing.workspace import free_ports


@dataclass
class Session:
    operator: Operator
    documents: list[Json]
    stand_ins: Sequence[type[StandIn]]
    only: Sequence[str]
    ignore: Sequence[str]
    changes: int
    thorough: bool
    first: bool
    tell: Callable[[str], None]
    """Is told of progress."""
    warn: Callable[[str], None]
    """Is told before a real outside system is called. It may raise to prevent that."""

    def run(self, cluster: LocalCluster | None = None) -> Report:
        """A given cluster must hold no other objects of the operator's kinds."""
        self._check()
        began, report = time.monotonic(), Report(self.operator.name)
        with _no_other_cluster(), Nursery(self.operator, self.stand_ins) as nursery:
            self.tell("Starting a local cluster" if cluster is None else "Installing")
            with contextlib.nullcontext(cluster) if cluster else LocalCluster() as ours:
                asyncio.run(self._verify(ours, nursery, report))
        report.seconds = round(time.monotonic() - began, 1)
        return report

    def _check(self) -> None:
        if not self.documents:
            raise Error("there are no samples; put YAML files in samples/, or name some with -f")
        for name in self.only:
            if name.partition(":")[0] not in checks.NAMES:
                raise Error(f"there is no check {name!r}; choose from {', '.join(checks.NAMES)}")
        if self.changes < 0:
            raise Error("--changes cannot be negative")
        if not any(map(self._is_parent, self.documents)):
            kinds = ", ".join(r.api.kind for r in self.operator.reconcilers) or "nothing"
            raise Error(f"no sample is for {self.operator.name}, which reconciles {kinds}; add one")

    async def _verify(self, cluster: LocalCluster, nursery: Nursery, report: Report) -> None:
        real: list[str] = []

        def on_real(name: str) -> None:
            if name not in real:
                real.append(name)
                self.warn(
                    f"The provider `{name}` has no StandIn, so the real system is about to be "
                    "called, many times, with crashes in between. Things may be left behind in it."
                )
                report.not_covered.append(f"The state of `{name}`, which has no StandIn.")

        async with self._installed(cluster) as (stage, user):
            samples, edits = await self._prepare(stage)
            parents = [Ident.of(sample) for sample in samples if self._is_parent(sample)]
            login, output = cluster.kubeconfig_for(user), cluster.workspace.log("operator")
            namespaces = _lasting_namespaces(samples)
            setting = Setting(
                stage, nursery, login, output, cluster, samples, parents, namespaces, on_real
            )
            examiner = Examiner(setting, report, self.only, self.thorough, self.first)
            retaining = [cls.provider.name for cls in self.stand_ins if cls.retains]
            judge = Judge(setting, self.ignore, retaining)
            waiting = list(
                checks.Checks(self.operator, examiner, judge, edits, self.changes, real).wanted()
            )
            try:
                while waiting:
                    name, check = waiting.pop(0)
                    await check()
                    if name in report.covered:
                        found = any(finding.check == name for finding in report.findings)
                        self.tell(
                            f"{name}: {report.covered[name]} tried, {'FOUND' if found else 'ok'}"
                        )
            except Enough:
                skipped = ", ".join(name for name, _ in waiting)
                report.not_covered += [f"The checks after that finding: {skipped}."] * bool(skipped)
            else:
                if lost := set(self.only) - examiner.matched:
                    raise Error(f"the case {lost.pop()} no longer occurs; run without --only")
            finally:
                await stage.clear()
        if self.only:
            report.not_covered.append(f"All but {', '.join(self.only)}.")

    @contextlib.asynccontextmanager
    async def _installed(self, cluster: LocalCluster) -> AsyncIterator[tuple[Stage, str]]:
        operator, [port] = self.operator, free_ports(1)
        url = f"https://127.0.0.1:{port}"
        options = Options(name=operator.name, namespace="default", webhook_url=url)
        theirs = [document for document in self.documents if document["kind"] == CRD.kind]
        await install(cluster, [*theirs, *crds(operator, options), *rbac.roles(operator, options)])
        user = f"system:serviceaccount:default:{operator.name}"
        async with (
            Client(cluster.kubeconfig) as admin,
            Client(cluster.kubeconfig_for(user), field_manager=operator.name) as client,
            serving_webhooks(operator, options, admin, client, port),
        ):
            yield Stage(admin), user

    async def _prepare(self, stage: Stage) -> tuple[list[Json], list[Change]]:
        """A later document for an object is an edit of it. Namespaces are made once, and stay."""
        documents = [document for document in self.documents if document["kind"] != CRD.kind]
        ours = {
            (api.group, api.kind) for [cls, *_] in self.operator.crds() for api in [cls.__api__]
        }
        for document in documents:
            if kind_of(document) in ours and self._is_parent(document):
                document.pop("status", None)
        await stage.prepare(self.operator, documents)
        first: dict[Ident, Json] = {}
        edits = []
        for document in documents:
            if (earlier := first.setdefault(Ident.of(document), document)) != document:
                edits.append(Change(earlier, document, "a value"))
        named = {ident.name: obj for ident, obj in first.items() if ident[:2] == ("", "Namespace")}
        for name in {ident.namespace for ident in first if ident.namespace} | named.keys():
            blank = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            if name not in named or not self._is_parent(named[name]):
                await self._admit(stage, first.pop(Ident.of(blank), blank), dry_run=False)
        for obj in (*first.values(), *(edit.after for edit in edits)):
            if obj["metadata"].get("namespace") not in named or not self._is_parent(
                named[obj["metadata"]["namespace"]]
            ):
                await self._admit(stage, obj, dry_run=True)
        for name in map(restored_namespace, _lasting_namespaces(first.values())):
            await stage.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        await stage.await_controllers()
        return sorted(first.values(), key=lambda obj: obj["kind"] != "Namespace"), edits

    async def _admit(self, stage: Stage, obj: Json, dry_run: bool) -> None:
        try:
            await stage.apply(obj, dry_run)
        except ApiError as error:
            raise Error(f"the server refuses the sample {Ident.of(obj)}: {error}") from None

    def _is_parent(self, obj: Json) -> bool:
        return is_parent(self.operator, obj)


def _lasting_namespaces(samples: Collection[Json]) -> set[str]:
    """Return the samples' namespaces, except those that each run creates and deletes."""
    idents = list(map(Ident.of, samples))
    per_run = {ident.name for ident in idents if ident.kind == "Namespace"}
    return {ident.namespace for ident in idents if ident.namespace} - per_run


@contextlib.contextmanager
def _no_other_cluster() -> Iterator[None]:
    """A client that the author's code makes for itself must not find the user's cluster."""
    saved = {key: os.environ.pop(key, None) for key in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST")}
    os.environ["KUBECONFIG"] = os.devnull
    try:
        yield
    finally:
        del os.environ["KUBECONFIG"]
        os.environ.update({key: value for key, value in saved.items() if value is not None})
