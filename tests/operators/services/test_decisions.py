"""What does not depend on the backend. The API server is real, and the cloud is stood in for."""

import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import Node, Secret
from kubewright.operators import postgres
from kubewright.operators.postgres.samples.stand_ins import Members, Scripts
from kubewright.operators.services import Bucket, PostgreSQLDatabase, PostgreSQLServer
from kubewright.operators.services.backends import catalog, protocols
from kubewright.operators.services.samples import stand_ins
from kubewright.testing import eventually
from support.services import shop_in

AWS = {"aws": {"region": "eu-west-1"}, "sizes": {"small": {"machine": "db.t4g.small"}}}
GOOGLE = {"google": {"region": "europe-west1", "project": "p"}}


async def shops(world, monkeypatch):
    monkeypatch.setattr(protocols, "POLL_INTERVAL", timedelta(seconds=0.05))
    parts = stand_ins.FakeServers(), stand_ins.FakeBuckets(), stand_ins.FakeDatabases()
    async with shop_in(world) as shop, shop.operated(*parts):
        shop.cloud, shop.store, shop.sql = parts
        yield shop


@pytest.fixture
async def shop(world, monkeypatch):
    async for shop in shops(world, monkeypatch):
        yield shop


@pytest.fixture
async def nodeless(bare_world, monkeypatch):
    async for shop in shops(bare_world, monkeypatch):
        yield shop


async def test_the_nodes_choose_the_default_class_once(nodeless):
    shop, world = nodeless, nodeless.world

    async def node(name, id):
        data = {"metadata": {"name": name}, "spec": {"providerID": id}}
        return await world.client.create(kw.from_dict(data, Node))

    on_aws = await shop.add_class(**AWS, defaultFor=["AWS"])
    await shop.add_class(**GOOGLE, defaultFor=["Google"])
    nodes = [await node("a", "aws:///eu-west-1a/i-1")]
    try:
        first = await shop.add(Bucket, "first")
        nodes.append(await node("b", "gce://p/europe-west1-b/b"))
        await world.shows(on_aws, detected="Unknown")
        second = await shop.add(Bucket, "second", "MissingServiceClass")
        await world.client.delete(nodes.pop(0))
        await world.reaches(second)
        await shop.edit(first, versioning=True)
        await shop.edit(on_aws, default=True)
        third = await shop.add(Bucket, "third")
        assert [(await world.status(b))["backend"] for b in (first, second, third)] == [
            "s3",
            "gcs",
            "s3",
        ]
        await shop.add_class(**GOOGLE, default=True)
        await shop.add(Bucket, "fourth", "Ambiguous")
    finally:
        for left in nodes:
            await world.client.delete(left)


async def test_a_changed_class_moves_nothing(shop, world):
    own = await shop.add_class(**AWS, default=True)
    twin, elsewhere = await shop.add_class(**AWS), await shop.add_class(**GOOGLE)
    server, bucket = await shop.add(PostgreSQLServer, "main"), await shop.add(Bucket, "b")
    before = dict(shop.cloud.servers), dict(shop.store.owners), await shop.binding(bucket)

    await shop.edit(bucket, "WouldMove", className=elsewhere.metadata.name)
    await shop.edit(bucket, className=twin.metadata.name)
    await shop.edit(own, aws={"region": "us-east-1"})
    assert "eu-west-1" in (await world.reaches(server, "WouldMove"))["message"]
    await shop.edit(own, aws={"region": "eu-west-1"}, defaults={"version": 18, "storage": "1Gi"})
    await world.reaches(server)
    await shop.running.settle()
    assert (shop.cloud.servers, shop.store.owners, await shop.binding(bucket)) == before

    shop.cloud.servers.clear()
    await shop.edit(server, "Vanished", backupDays=8)
    assert shop.cloud.servers == {}


async def test_a_class_limits_namespaces_and_sizes(shop, world):
    large = {"machine": "db.big", "namespaces": ["another"]}
    own = await shop.add_class(**AWS | {"sizes": AWS["sizes"] | {"large": large}}, allow=[])
    server = await shop.add(PostgreSQLServer, "main", "NotAllowed", className=own.metadata.name)
    await shop.edit(own, allow=[{"namespaces": ["*"]}], sizes={"small": None}, reason="UnknownSize")
    await shop.edit(server, "UnknownSize", size="large")
    await shop.edit(own, sizes=AWS["sizes"])
    for storage in ("2Ti", "0", "-1Gi"):
        await shop.edit(server, "InvalidStorage", size=None, storage=storage)
    assert shop.cloud.servers == {}
    await shop.edit(server, storage="1500Mi", deletionPolicy="Delete")
    await world.shows(server, storageGib=2)

    await shop.edit(own, allow=[])
    await world.reaches(server, "NotAllowed")
    await world.client.delete(own)
    await world.reaches(own, "InUse")
    await shop.remove(server, own)
    assert shop.cloud.servers == {}


async def test_lost_secrets_are_rebuilt_even_while_a_spec_is_refused(shop, world):
    await shop.add_class(**AWS, default=True)
    server, bucket = await shop.add(PostgreSQLServer, "main"), await shop.add(Bucket, "b")
    db = await shop.add(PostgreSQLDatabase, "db", server="main")
    await shop.edit(server, "CannotShrink", storage="1Gi")
    await shop.edit(bucket, "InvalidRule", lifecycle=[{"prefix": "a"}])
    for obj, name in ((server, "main-server"), (bucket, "b-bucket"), (db, "db-database")):
        before = await shop.binding(obj)
        await world.client.delete(await world.client.get(Secret, name))
        assert await shop.binding(obj) == before

    await world.client.delete(await world.client.get(Secret, "db-database-store"))

    async def has_a_new_password():
        values = await shop.binding(db)
        return values != before and shop.sql.passwords[values["username"]] == values["password"]

    await eventually(has_a_new_password)


async def test_a_database_is_dropped_even_when_the_secrets_go_first(shop, world):
    await shop.add_class(**AWS, default=True)
    await shop.add(PostgreSQLServer, "main")
    db = await shop.add(PostgreSQLDatabase, "db", server="main", deletionPolicy="Delete")
    for secret in await world.client.list(Secret):  # as a namespace's deletion would, and first
        await world.client.delete(secret)
    await shop.remove(await world.client.get(PostgreSQLServer, "main"), db)
    assert (len(shop.cloud.servers), shop.sql.owners) == (1, {})


async def test_a_server_in_the_cluster_follows_its_shape_and_keeps_other_edits(shop, world):
    sizes = {"small": {}, "large": {"resources": {"limits": {"memory": "2Gi"}}}}
    await shop.add_class(cluster={"images": {"17": "a"}}, sizes=sizes, default=True)
    async with world.run(postgres.operator, install_crds=True, stand_ins=[Members, Scripts]):
        server = await shop.add(PostgreSQLServer, "main", "Unsupported", version=16)
        await shop.edit(server, version=None)
        [made] = await world.client.list(postgres.PostgresCluster)
        assert (made.spec.instances, made.spec.storage.size) == (2, kw.Quantity("20Gi"))
        await world.edit(made, parameters={"work_mem": "8MB"})
        await shop.edit(server, size="large", backupDays=15, passwordRotation="2")
        spec = (await world.get(made)).spec
        assert (spec.resources.to_dict(), spec.backups.retention.full) == (
            sizes["large"]["resources"],
            4,
        )
        assert spec.parameters == {"work_mem": "8MB"}
        published = await world.client.get(Secret, f"{made.metadata.name}-user-kubewright")
        assert published.data["password"].decode() == (await shop.binding(server))["password"]
        await shop.edit(server, "CannotShrink", storage="1Gi")

        await shop.remove(server)
        await shop.add(PostgreSQLServer, "main", size="large", backupDays=15)
        assert (await world.get(made)).metadata.uid == made.metadata.uid


def test_no_sdk_is_imported_until_a_class_needs_it():
    code = "import sys, kubewright.operators.services; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "kubewright.operators.services.buckets" in loaded
    assert not loaded & {"boto3", "azure", "googleapiclient", "minio", "psycopg", "paho"}


def test_the_manual_says_what_each_backend_lacks():
    text = (Path(__file__).parents[3] / "docs/operators/services.md").read_text()
    lacking = set()
    for table in re.findall(r"^\| Option .*?\n\n", text, re.M | re.S):
        head, _, *rows = (
            line.replace("`", "").split("|")[1:-1] for line in table.strip().splitlines()
        )
        for row in rows:
            lacking |= {
                (b.strip(), row[0].strip())
                for b, cell in zip(head, row, strict=True)
                if cell.strip() == "no"
            }
    assert lacking == {
        (b.name, option) for b in catalog.BACKENDS for option in b.unsupported_options
    }


async def test_a_namespace_that_lost_its_class_is_closed_and_can_rotate(shop):
    own = await shop.add_class(**AWS, default=True, allowPublicBuckets=True)
    before = await shop.binding(bucket := await shop.add(Bucket, "b", publicRead=True))
    assert shop.store.public == {before["bucket"]: True}
    await shop.edit(own, allow=[])
    await shop.world.reaches(bucket, "NotAllowed")
    await shop.edit(bucket, "NotAllowed", keyRotation="2")
    assert shop.store.public == {before["bucket"]: False}
    assert await shop.binding(bucket) != before


async def test_a_server_that_is_deleted_in_a_rotation_lets_its_database_go(shop, world):
    await shop.add_class(**AWS, default=True)
    server = await shop.add(PostgreSQLServer, "main")
    db = await shop.add(PostgreSQLDatabase, "db", server="main", deletionPolicy="Delete")

    async def not_yet(operation):
        return False

    shop.cloud.is_done = not_yet
    await shop.edit(server, "InProgress", passwordRotation="2")
    await world.client.delete(server)
    await world.client.delete(db)
    await world.reaches(db, "ServerNotReady")
    del shop.cloud.is_done
    await world.gone(server)
    assert shop.sql.owners == {}
