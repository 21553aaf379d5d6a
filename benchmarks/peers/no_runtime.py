"""HelloApp in kubewright without its runtime, to show what Python and typed objects cost alone.

It has the HTTP client, the reflector and the author's function, and compares only a hash. It has no
work queue, ownership, drift detection, retries, metrics or probes, so it is not a usable operator.
"""

import asyncio
import gc
import hashlib

import uvloop

from kubewright.client.client import Client, rest_client_of
from kubewright.client.rest.endpoint import ALL_NAMESPACES, APPLY, MERGE_PATCH, Endpoint
from kubewright.client.rest.watch import Reflector
from kubewright.k8s.apps.v1 import Deployment
from kubewright.model.codec import decode, encode
from kubewright.operators.hello import HelloApp
from kubewright.operators.hello.children import deployment_for

WORKERS = 16
HASH = "hash"


class Cache:
    """The bytes of each object of one kind, by name. `on_change` is called for a new generation."""

    def __init__(self, transport, kind, on_change):
        self.endpoint = Endpoint(transport, kind.__api__)
        self.bodies = {}
        self.listed = asyncio.Event()
        self._generations = {}
        self._on_change = on_change

    async def run(self):
        async for change in Reflector(self.endpoint, ALL_NAMESPACES, {}).changes():
            metadata = change.metadata
            if change.type == "LISTED":
                self.listed.set()
            elif metadata.name:
                managed_fields = b',"managedFields":' + bytes(metadata.managed_fields)
                self.bodies[metadata.name] = change.raw.replace(managed_fields, b"", 1)
                if self._generations.get(metadata.name) != metadata.generation:
                    self._generations[metadata.name] = metadata.generation
                    self._on_change(metadata.name)


async def reconcile(name, parents, children):
    app = decode(parents.bodies[name], HelloApp)
    wanted = deployment_for(app)
    digest = hashlib.sha256(encode(wanted)).hexdigest()[:20]
    live = decode(children.bodies[name], Deployment) if name in children.bodies else None
    if live is None or live.metadata.annotations[HASH] != digest:
        wanted.metadata.annotations = {HASH: digest}
        query = {"fieldManager": "hello", "force": "true"}
        reply = await children.endpoint.call(
            "PATCH", "default", name, query=query, body=wanted.to_dict(), content_type=APPLY
        )
        live = decode(reply, Deployment)
    if app.status.observed_generation != app.metadata.generation:
        status = {
            "readyReplicas": live.status.ready_replicas,
            "observedGeneration": app.metadata.generation,
        }
        await parents.endpoint.call(
            "PATCH", "default", name, "status", body={"status": status}, content_type=MERGE_PATCH
        )


async def main():
    names = asyncio.Queue()

    async def work():
        await children.listed.wait()
        while True:
            await reconcile(await names.get(), parents, children)

    async with Client() as client:
        transport = rest_client_of(client).transport
        parents = Cache(transport, HelloApp, names.put_nowait)
        children = Cache(transport, Deployment, lambda name: None)
        await asyncio.gather(parents.run(), children.run(), *(work() for _ in range(WORKERS)))


gc.freeze()
uvloop.run(main())
