"""One test's corner of the shared cluster: a namespace, an administrator, and shorthands."""

import dataclasses
import json
import uuid

import kubewright as kw
from kubewright.insight.why import explain
from kubewright.k8s.core.v1 import ConfigMap, Namespace, Secret
from kubewright.manifests.crd import crds
from kubewright.manifests.options import Options
from kubewright.testing import eventually, running
from kubewright.testing.runner import QUICK
from support.kinds import Widget

WRITES = {"create", "update", "patch", "delete", "deletecollection"}


def unique(prefix="t"):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def quick(**deadlines):
    return dataclasses.replace(QUICK, **deadlines)


def meta(name, **more):
    return kw.ObjectMeta(name=name, **more)


def config_map(name, **data):
    return ConfigMap(metadata=meta(name), data=data)


def secret(name, **values):
    return Secret(metadata=meta(name), string_data=values)


def crd_of(kind):
    operator = kw.Operator("test")
    operator.reconciler(kind)(lambda obj, ctx: None)
    return crds(operator, Options(name="test", namespace="default"))[0]


def edited(kubeconfig, **sections):
    """Change the `user` or `cluster` of a kubeconfig file."""
    config = json.loads(kubeconfig.read_text())
    for section, changes in sections.items():
        config[f"{section}s"][0][section] |= changes
    kubeconfig.write_text(json.dumps(config))
    return kubeconfig


class World:
    def __init__(self, cluster, client):
        self.cluster, self.client, self.namespace = cluster, client, client.namespace
        self.user = f"system:serviceaccount:{self.namespace}:op"

    def run(self, operator, *more_namespaces, **options):
        options = {"install_crds": False, "stand_ins": []} | options
        return running(operator, self.cluster, self.namespace, *more_namespaces, **options)

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl("--namespace", self.namespace, *arguments, **options)

    async def another_namespace(self):
        return (await self.client.create(Namespace(metadata=meta(unique())))).metadata.name

    async def widget(self, name="w", kind=Widget, labels=None, namespace=None, **spec):
        """`spec` is in wire form, and is not checked."""
        api = kind.__api__
        metadata = {"name": name, "labels": labels or {}, "namespace": namespace or self.namespace}
        data = {"metadata": metadata, "spec": spec}
        untyped = await self.client.kind(api.api_version, api.kind)
        return await self.client.create(kw.from_dict(data, untyped))

    async def edit(self, obj, **spec):
        return await self.client.patch(obj, {"spec": spec})

    async def get(self, obj):
        return await self.client.get(
            obj.__declared__, obj.metadata.name, namespace=obj.metadata.namespace
        )

    async def status(self, obj):
        return (await self.get(obj)).to_dict().get("status", {})

    async def reaches(self, obj, reason="Reconciled", timeout=60):
        """Wait until the current generation has this reason, and return the Ready condition."""

        async def check():
            live = (await self.get(obj)).to_dict()
            conditions = {c["type"]: c for c in live.get("status", {}).get("conditions", [])}
            ready = conditions.get("Ready", {})
            assert ready.get("reason") == reason, ready
            assert ready["observedGeneration"] == live["metadata"]["generation"]
            return ready

        try:
            return await eventually(check, timeout)
        except AssertionError as error:
            name, namespace = obj.metadata.name, obj.metadata.namespace
            found = await explain(self.client, obj.__api__.name, name, namespace)
            error.add_note(f"why: {found.cause}")
            raise

    async def shows(self, obj, **fields):
        async def check():
            status = await self.status(obj)
            assert {key: status.get(key) for key in fields} == fields, status
            return True

        await eventually(check)

    async def gone(self, obj, timeout=60):
        async def check():
            live = await self.get(obj)
            return live is None or live.metadata.uid != obj.metadata.uid

        await eventually(check, timeout)

    async def refuses(self, obj, message):
        """Wait until admission forbids a new object. It reads quotas and namespaces from caches."""

        async def check():
            try:
                await self.client.create(obj, dry_run=True)
            except kw.Forbidden as error:
                assert message in str(error)
                return True
            return False

        await eventually(check)

    async def exists(self, kind, name, namespace=None):
        return await eventually(lambda: self.client.get(kind, name, namespace=namespace))

    async def names(self, kind, **options):
        found = [obj.metadata.name for obj in await self.client.list(kind, **options)]
        return sorted(set(found) - {"kube-root-ca.crt"})

    async def events(self, namespace=None):
        events = await self.client.kind("events.k8s.io/v1", "Event")
        listed = [e.to_dict() for e in await self.client.list(events, namespace=namespace)]
        return [e for e in listed if e.get("reportingController", "").startswith("kubewright")]

    def requests(self, user=None):
        """(verb, resource, name) of the operator's requests, from the server's audit log."""
        found = []
        for event in self.cluster.audit_log(user or self.user):
            ref = event.get("objectRef", {})
            resource = "/".join(filter(None, [ref.get("resource"), ref.get("subresource")]))
            if event["stage"] == "ResponseComplete":
                found.append((event["verb"], resource, ref.get("name")))
        return found

    def writes(self, user=None):
        return [request for request in self.requests(user) if request[0] in WRITES]


async def world_in(cluster):
    name = unique()
    kubeconfig = cluster.kubeconfig_for("admin", ["system:masters"], namespace=name)
    async with kw.Client(kubeconfig, field_manager="test") as client:
        await client.create(Namespace(metadata=meta(name)))
        yield World(cluster, client)
