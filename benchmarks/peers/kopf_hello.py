"""HelloApp in kopf: async handlers, Events off, one shared HTTP session, no needless writes.

It does not use `kopf.index`, which made start-up several times dearer at 1,000 objects.
"""

import base64
import json
import os
import ssl
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import kopf

APPS = "hello.kubewright.dev", "v1", "helloapps"
LABEL = "hello.kubewright.dev/app"
OURS = {LABEL: kopf.PRESENT}


@kopf.on.startup()
async def start(settings, memo, **_):
    settings.posting.enabled = False
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    cluster = config["clusters"][0]["cluster"]
    user = config["users"][0]["user"]
    tls = ssl.create_default_context(
        cadata=base64.b64decode(cluster["certificate-authority-data"]).decode()
    )
    with tempfile.NamedTemporaryFile() as pem:
        for part in ("client-certificate-data", "client-key-data"):
            pem.write(base64.b64decode(user[part]))
        pem.flush()
        tls.load_cert_chain(pem.name)
    connector = aiohttp.TCPConnector(ssl=tls, limit=16)
    memo.api = aiohttp.ClientSession(cluster["server"], connector=connector, raise_for_status=True)


@kopf.on.cleanup()
async def stop(memo, **_):
    await memo.api.close()


@kopf.on.create(*APPS)
@kopf.on.update(*APPS)
@kopf.on.resume(*APPS)
async def reconcile(reason, namespace, name, body, memo, patch, **_):
    path = f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}"
    found = await get(memo.api, path) if reason == "resume" else None
    if status := await converge(memo.api, namespace, name, body, found and summary(found)):
        patch.status.update(status)


@kopf.on.event("apps", "v1", "deployments", labels=OURS)
async def follow(type, namespace, name, body, memo, **_):
    """Repair drift and report readiness. `reconcile` handles creation and the first list."""
    path = f"/apis/{APPS[0]}/v1/namespaces/{namespace}/helloapps/{name}"
    if type in ("MODIFIED", "DELETED") and (app := await get(memo.api, path)):
        live = None if type == "DELETED" else summary(body)
        if status := await converge(memo.api, namespace, name, app, live):
            await send(memo.api, f"{path}/status", {"status": status}, "merge-patch+json")


async def converge(api, namespace, name, app, live):
    """Make the Deployment right, and return the status if that has to change."""
    size = app["spec"]["size"]
    image = app["spec"]["image"]
    if live is None or (live["size"], live["image"]) != (size, image):
        path = f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}"
        body = deployment(name, app["metadata"]["uid"], size, image)
        live = summary(
            await send(api, f"{path}?fieldManager=kopf&force=true", body, "apply-patch+yaml")
        )
    ready = live["current"] and live["ready"] == size
    [old] = app["status"].get("conditions") or [{}]
    condition = {
        "type": "Ready",
        "status": str(ready),
        "reason": "Reconciled" if ready else "RollingOut",
        "message": "",
        "observedGeneration": app["metadata"]["generation"],
        "lastTransitionTime": old.get("lastTransitionTime")
        if old.get("status") == str(ready)
        else f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
    }
    status = {"readyReplicas": live["ready"], "observedGeneration": app["metadata"]["generation"]}
    status["conditions"] = [condition]
    return None if status == app["status"] else status


def deployment(name, uid, size, image):
    labels = {LABEL: name}
    owner = {"apiVersion": f"{APPS[0]}/v1", "kind": "HelloApp", "name": name, "uid": uid}
    owner |= {"controller": True, "blockOwnerDeletion": True}
    pod = {"containers": [{"name": "app", "image": image}]}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": labels, "ownerReferences": [owner]},
        "spec": {
            "replicas": size,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


def summary(body):
    status = body.get("status", {})
    return {
        "size": body["spec"]["replicas"],
        "image": body["spec"]["template"]["spec"]["containers"][0]["image"],
        "ready": status.get("readyReplicas", 0),
        "current": status.get("observedGeneration") == body["metadata"]["generation"],
    }


async def get(api, path):
    async with api.get(path, raise_for_status=False) as response:
        return await response.json() if response.ok else None


async def send(api, path, body, style):
    headers = {"Content-Type": f"application/{style}"}
    async with api.patch(path, data=json.dumps(body), headers=headers) as response:
        return await response.json()
