"""Reads and writes a local cluster's etcd directly, which keeps that load off the API server."""

import base64
import contextlib
import json
import ssl
import urllib.request
import uuid

import aiohttp

MAX_OPERATIONS = 100
MAX_TRANSACTION_BYTES = 1_000_000


def _tls(cluster):
    trust = ssl.create_default_context(cafile=cluster._ca)
    trust.load_cert_chain(cluster._crt, cluster._key)
    return trust


def _b64(text):
    return base64.b64encode(text.encode()).decode()


def _call(cluster, call, body):
    url = f"{cluster._etcd}/v3/kv/{call}"
    data = json.dumps(body).encode()
    return json.load(urllib.request.urlopen(url, data, context=_tls(cluster)))


def _put_request(folder, obj):
    key = f"/registry/{folder}/default/{obj['metadata']['name']}"
    return {"key": _b64(key), "value": _b64(json.dumps(obj))}


@contextlib.asynccontextmanager
async def writer(cluster, folder):
    """Yield a function that stores one object."""

    async def put(obj):
        url = f"{cluster._etcd}/v3/kv/put"
        async with session.post(url, json=_put_request(folder, obj)) as reply:
            reply.raise_for_status()

    connector = aiohttp.TCPConnector(ssl=_tls(cluster))
    async with aiohttp.ClientSession(connector=connector) as session:
        yield put


def put_all(cluster, folder, objects):
    """Store objects of about one size, in as few transactions as etcd allows."""
    puts = [{"request_put": _put_request(folder, obj)} for obj in objects]
    size = max(1, min(MAX_OPERATIONS, MAX_TRANSACTION_BYTES // len(json.dumps(puts[0]))))
    for start in range(0, len(puts), size):
        _call(cluster, "txn", {"success": puts[start : start + size]})


def count(cluster, folder):
    span = {"key": _b64(f"/registry/{folder}/"), "range_end": _b64(f"/registry/{folder}0")}
    return int(_call(cluster, "range", span | {"count_only": True}).get("count", 0))


def multiply(cluster, folder, kind, total):
    """Copy the object called NAME-0, until there are `total` objects."""
    listed = cluster.kubectl("get", kind, "-o=json", "--show-managed-fields")
    model = json.loads(listed)["items"][0]
    stem = model["metadata"]["name"].removesuffix("0")
    del model["metadata"]["resourceVersion"]

    def copy(number):
        identity = {"name": f"{stem}{number}", "uid": str(uuid.uuid4())}
        return model | {"metadata": model["metadata"] | identity}

    put_all(cluster, folder, map(copy, range(1, total)))
    cluster.kubectl("get", kind, "--field-selector=metadata.name=_")  # This waits for the server.
