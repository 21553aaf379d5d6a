"""What every backend must do, each through the operator and its makers' SDK. No pod runs here."""

import contextlib
import functools
import http.client
import ipaddress
import re
import socket
import ssl
import urllib.request
from datetime import timedelta

import boto3
import psycopg
import pytest
from azure.core.exceptions import HttpResponseError
from azure.storage.blob import BlobServiceClient
from botocore.config import Config
from botocore.exceptions import ClientError

import kubewright as kw
from kubewright.k8s.core.v1 import Secret
from kubewright.operators.services import Bucket, MQTTAccess, PostgreSQLDatabase, PostgreSQLServer
from kubewright.testing import eventually
from kubewright.testing.workspace import Workspace
from support import servers
from support.clouds import aws, azure, azurite, google
from support.mqtt import Device
from support.processes import KUBEWRIGHT, environment
from support.services import refs, shop_in
from support.world import world_in

LOGIN = {"type", "provider", "host", "port", "username", "password", "uri", "ca.crt"}
BUCKET = {"type", "provider", "endpoint", "region", "bucket", "ca.crt"}
BUCKET |= {"access-key-id", "secret-access-key"}
MACHINES = {
    "aws": ("db.t4g.small", "db.m7g.large"),
    "azure": ("Standard_D2ds_v5", "Standard_E4ds_v5"),
    "google": ("db-custom-2-7680", "db-perf-optimized-N-2"),
}


class Outside:
    """Each part starts when a test first needs it."""

    def __init__(self, workspace):
        self.workspace, self.identity = workspace, servers.Identity(workspace)
        self.ca = str(self.identity.files[0])

    @functools.cached_property
    def postgres(self):
        return servers.Postgres(self.workspace, self.identity)

    @functools.cached_property
    def mosquitto(self):
        return servers.Mosquitto(self.workspace, self.identity)

    @functools.cached_property
    def minio(self):
        return aws.Front(self.identity, servers.minio(self.workspace, self.identity))

    @functools.cached_property
    def aws(self):
        return aws.Front(self.identity, aws.moto(self.workspace), self.postgres)

    compatible = property(lambda self: self.aws)

    @functools.cached_property
    def azure(self):
        return azure.Azure(self.identity, self.postgres, azurite.Azurite(self.workspace))

    @functools.cached_property
    def google(self):
        return google.Google(self.identity, self.postgres)

    def part(self, name):
        url, keys = getattr(self, name).url, refs("accessKey", "secretKey")
        if name in ("minio", "compatible"):
            users = "MinIO" if name == "minio" else "IAM"
            return {"s3": {"endpoint": url, "users": users, **keys, **refs("ca")}}
        parts = {
            "aws": {"region": "eu-west-1", "endpoint": url, "serverCa": refs("ca")["ca"], **keys},
            "azure": {"region": "westeurope", "subscription": "sub", "resourceGroup": "group"}
            | {"tenant": "tenant", "client": "id", "subnet": "/s", "dnsZone": "/z"}
            | {"endpoint": url, "authority": url, **refs("clientSecret")},
            "google": {"region": "europe-west1", "project": "project", "network": "projects/p"}
            | {"endpoint": url + "/{service}", **refs("key")},
        }
        small, large = ({"machine": machine} for machine in MACHINES[name])
        return {name: parts[name], "sizes": {"small": small, "large": large}}

    def boto(self, service, url, key="operator", secret="only-on-loopback", region="eu-west-1"):
        config = Config(request_checksum_calculation="when_required")
        return boto3.Session(key, secret).client(service, region, endpoint_url=url, config=config)

    def connect(self, values, **changes):
        options = {"sslmode": values["sslmode"], "sslrootcert": self.ca, "autocommit": True}
        return psycopg.connect(values["uri"], **options | changes)


@pytest.fixture(scope="module")
def outside():
    with Workspace() as workspace, pytest.MonkeyPatch.context() as patch:
        outside = Outside(workspace)
        for maker in ("AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "HTTPLIB2_CA_CERTS"):
            patch.setenv(maker, outside.ca)
        patch.setattr("httplib2.CA_CERTS", outside.ca)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_GCE_CHECK", "true")
        patch.setenv("no_proxy", "*")
        patch.setattr(
            "kubewright.operators.services.backends.protocols.POLL_INTERVAL",
            timedelta(seconds=0.05),
        )
        yield outside
        if "postgres" in vars(outside):
            workspace.stop(outside.postgres.process, grace=5)  # which frees its shared memory


@pytest.fixture(scope="module", autouse=True)
def downloads():
    """Before anything is told to trust only the tests' authority."""
    azurite.installed(), servers.postgresql(), servers.fetch("minio", "minio-server")


@pytest.fixture
async def idle(cluster, outside, monkeypatch):
    def only_loopback(host, *more, resolve=socket.getaddrinfo, **options):
        assert ipaddress.ip_address(host).is_loopback
        return resolve(host, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    async for world in world_in(cluster):
        async with shop_in(world) as shop:
            user, password = servers.ADMIN.values()
            keys = {"accessKey": user, "secretKey": password, "clientSecret": "dummy"}
            await shop.give(**servers.ADMIN, **keys, ca=outside.identity.ca, key=outside.google.key)
            yield shop
    assert [fault for fake in vars(outside).values() for fault in getattr(fake, "faults", ())] == []


@pytest.fixture
async def shop(idle):
    async with idle.operated():
        yield idle


@contextlib.asynccontextmanager
async def quiet(shop, objects, *systems):
    """At the end, another pass of each writes nothing outside."""
    yield
    await shop.running.settle()
    before = [len(system.writes) for system in systems]
    await shop.again(*objects)
    for obj in objects:
        await shop.world.reaches(obj)
    assert [w for system, n in zip(systems, before, strict=True) for w in system.writes[n:]] == []


def server_in(outside, cloud, name):
    """Machine, storage, standby and whether it is private, read off the far side; or None."""
    if cloud == "aws":
        listed = outside.boto("rds", outside.aws.url).describe_db_instances()["DBInstances"]
        keys = "DBInstanceClass", "AllocatedStorage", "MultiAZ"
        found = [
            (*map(it.get, keys), not it["PubliclyAccessible"] and it["StorageEncrypted"])
            for it in listed
            if it["DBInstanceIdentifier"] == name
        ]
        return found[0] if found else None
    if cloud == "azure":
        if it := outside.azure.things.get(f"Microsoft.DBforPostgreSQL/flexibleServers/{name}"):
            own = it["properties"]
            standby = own["highAvailability"]["mode"] != "Disabled"
            private = own["network"]["publicNetworkAccess"] == "Disabled"
            return it["sku"]["name"], own["storage"]["storageSizeGB"], standby, private
    elif it := outside.google.instances.get(name, {}).get("settings"):
        standby, private = (
            it["availabilityType"] == "REGIONAL",
            not it["ipConfiguration"]["ipv4Enabled"],
        )
        return it["tier"], int(it["dataDiskSizeGb"]), standby, private
    return None


@pytest.mark.parametrize("cloud", MACHINES)
async def test_the_same_three_resources_under_each_clouds_class(shop, outside, cloud):
    world, far, (small, large) = shop.world, getattr(outside, cloud), MACHINES[cloud]
    await shop.add_class(**outside.part(cloud), default=True, extensions=["pg_trgm"])
    async with quiet(shop, three := [], far, outside.postgres):
        three.append(bucket := await world.widget("photos", Bucket, versioning=True))
        three.append(
            db := await world.widget(
                "shop", PostgreSQLDatabase, server="main", extensions=["pg_trgm"]
            )
        )
        three.append(server := await world.widget("main", PostgreSQLServer, storage="32Gi"))
        for obj in three:
            await world.reaches(obj)
    admin, login, name = (
        await shop.binding(server),
        await shop.binding(db),
        (await world.status(server))["name"],
    )
    assert admin.keys() == login.keys() == LOGIN | {"database", "sslmode"}
    assert (await shop.binding(bucket)).keys() == BUCKET
    assert login["sslmode"].startswith("verify")
    assert server_in(outside, cloud, name) == (small, 32, True, True)
    with outside.connect(login) as sql:
        sql.execute("CREATE TABLE t AS SELECT similarity('a', 'a')")

    async with quiet(shop, [server], far):
        await shop.edit(server, size="large", storage="64Gi", highAvailability=False, backupDays=14)
    assert server_in(outside, cloud, name) == (large, 64, False, True)
    assert "64Gi" in await shop.edit(server, "CannotShrink", storage="40Gi")
    await shop.edit(server, "CannotChangeVersion", storage="64Gi", version=16)
    await shop.edit(server, version=17, passwordRotation="2")
    outside.connect(rotated := await shop.binding(server)).close()
    with pytest.raises(psycopg.OperationalError, match="password"):
        outside.connect(admin)

    await world.client.delete(await world.client.get(Secret, "main-server"))
    assert await shop.binding(server) == rotated

    await world.edit(server, deletionPolicy="Delete")
    await world.client.delete(server)
    assert "shop" in (await world.reaches(server, "InUse"))["message"]
    await shop.remove(db)
    if cloud == "azure":
        assert "finalBackup" in (await world.reaches(server, "Unsupported"))["message"]
        await world.edit(server, finalBackup=False)
    await world.gone(server)
    assert server_in(outside, cloud, name) is None
    if cloud == "aws":
        snapshots = outside.boto("rds", far.url).describe_db_snapshots(SnapshotType="manual")
        assert [s["DBInstanceIdentifier"] for s in snapshots["DBSnapshots"]].count(name) == 1
    assert cloud != "google" or name in far.final_backups


@pytest.mark.parametrize("cloud", MACHINES)
@pytest.mark.long
async def test_kill_9_after_the_create_call_leaves_one_server(idle, outside, cloud, monkeypatch):
    world, far = idle.world, getattr(outside, cloud)
    async with idle.operated():
        await idle.add_class(**outside.part(cloud), default=True)
    handle, first = far.handle, len(far.writes)

    def kill_before_the_reply(request):
        reply = handle(request)
        if len(far.writes) > first:
            outside.workspace.stop(process)
        return reply

    monkeypatch.setattr(far, "handle", kill_before_the_reply)
    flags = "--namespace", world.namespace, "--kubeconfig", world.cluster.kubeconfig
    flags += "--metrics-bind-address=0", "--health-probe-bind-address=0"
    process = outside.workspace.start(
        "operator", [*KUBEWRIGHT, "run", "services", *flags], env=environment()
    )
    server = await world.widget("main", PostgreSQLServer)
    await eventually(lambda: process.poll() == -9, 120)
    status = await world.status(server)
    assert status["name"] and not status.get("credentialHash")

    async with idle.operated():
        await world.reaches(server)
    creating = "Action=CreateDB|POST .*/instances\\?|PUT /subscriptions"
    assert len([write for write in far.writes[first:] if re.search(creating, write)]) == 1
    outside.connect(await idle.binding(server)).close()


@pytest.mark.parametrize("cloud", MACHINES)
@pytest.mark.long
async def test_a_refusal_never_passes_for_absence(shop, outside, cloud, monkeypatch):
    world, far = shop.world, getattr(outside, cloud)
    await shop.add_class(**outside.part(cloud), default=True)
    server = await shop.add(PostgreSQLServer, "main")
    for trouble, reason in (("denied", "Unauthorized"), ("throttled", "Throttled")):
        with monkeypatch.context() as patch:
            patch.setattr(far, trouble, True)
            await world.edit(server, backupDays=len(trouble) + 7)
            await world.reaches(server, reason)
    await world.reaches(server)


@pytest.mark.parametrize("cloud", ["azure", "google"])
async def test_a_password_whose_operation_failed_is_not_published(shop, outside, cloud):
    await shop.add_class(**outside.part(cloud), default=True)
    far = getattr(outside, cloud)
    far.failing = "no quota"
    server = await shop.add(PostgreSQLServer, "main", "OperationFailed")
    await shop.edit(server, backupDays=8)
    before, far.failing = await shop.binding(server), "it went wrong"
    assert await shop.edit(server, "OperationFailed", passwordRotation="2") == "it went wrong"
    assert await shop.binding(server) == before
    await shop.edit(server, backupDays=9)
    assert (after := await shop.binding(server)) != before
    outside.connect(after).close()


class Objects:
    """A bucket's data, by a Secret's key. The fake of Cloud Storage has only its permissions."""

    def __init__(self, outside, values, bucket=None):
        self.outside, self.values, self.at = outside, values, bucket or values
        self.key, secret = values["access-key-id"], values["secret-access-key"]
        self.kind, self.name = values["provider"], self.at["bucket"]
        if self.kind == "blob":
            login = {"account_name": self.at["access-key-id"], "account_key": secret}
            self.blob = BlobServiceClient(self.at["endpoint"], login).get_blob_client(
                self.name, "a"
            )
        elif self.kind != "gcs":
            self.s3 = outside.boto("s3", values["endpoint"], self.key, secret, values["region"])

    def put(self):
        if self.kind == "gcs":
            far = self.outside.google
            member = f"serviceAccount:{far.keys.get(self.key, {}).get('serviceAccountEmail')}"
            if not any(member in b["members"] for b in far.policies[self.name]["bindings"]):
                return False
            far.full.add(self.name)
            return True
        try:
            with self._enforced():
                if self.kind == "blob":
                    return bool(self.blob.upload_blob(b"text", overwrite=True))
                self.s3.list_objects_v2(Bucket=self.name)
                return bool(self.s3.put_object(Bucket=self.name, Key="a", Body=b"text"))
        except (ClientError, HttpResponseError):
            return False

    def empty(self):
        if self.kind == "gcs":
            return self.outside.google.full.remove(self.name)
        if self.kind == "blob":
            return self.blob.delete_blob()
        for version in self.s3.list_object_versions(Bucket=self.name)["Versions"]:
            self.s3.delete_object(Bucket=self.name, Key="a", VersionId=version["VersionId"])
        return None

    def settings(self):
        """Whether it has versioning and is public, and its rules as text; or None."""
        if self.kind == "gcs":
            if not (it := self.outside.google.buckets.get(self.name)):
                return None
            public = "allUsers" in str(self.outside.google.policies[self.name])
            return it.get("versioning", {}).get("enabled", False), public, str(it.get("lifecycle"))
        if self.kind == "blob":
            top, things = f"Microsoft.Storage/storageAccounts/{self.key}", self.outside.azure.things
            if top not in things:
                return None
            versioning = "True" in str(things.get(f"{top}/blobServices/default"))
            public = things[top]["properties"]["allowBlobPublicAccess"]
            return versioning, public, str(things.get(f"{top}/managementPolicies/default"))
        s3 = self.outside.boto("s3", self.values["endpoint"], region=self.values["region"])
        if self.name not in str(s3.list_buckets()):
            return None
        rules = policy = ""
        with contextlib.suppress(ClientError):
            rules = str(s3.get_bucket_lifecycle_configuration(Bucket=self.name)["Rules"])
        with contextlib.suppress(ClientError):
            policy = s3.get_bucket_policy(Bucket=self.name)["Policy"]
        return (
            s3.get_bucket_versioning(Bucket=self.name).get("Status") == "Enabled",
            bool(policy),
            rules,
        )

    @contextlib.contextmanager
    def _enforced(self):
        """moto checks keys and policies only when it is told to."""

        def checks_after(count):
            if self.kind in ("s3", "compatible"):
                moto = http.client.HTTPConnection("127.0.0.1", self.outside.aws.port)
                moto.request("POST", "/moto-api/reset-auth", count, {"Content-Type": "text/plain"})
                assert moto.getresponse().status == 200

        checks_after("0")
        try:
            yield
        finally:
            checks_after("inf")


@pytest.mark.parametrize("store", [*MACHINES, "minio", "compatible"])
async def test_a_bucket_on_each_store(shop, outside, store):
    world, far = shop.world, getattr(outside, store)
    own = await shop.add_class(**outside.part(store), default=True)
    async with quiet(shop, both := [], far):
        both += [await shop.add(Bucket, name) for name in ("photos", "other")]
    bucket, (first, other) = both[0], [await shop.binding(it) for it in both]
    assert first.keys() == BUCKET
    assert (objects := Objects(outside, first)).settings()[:2] == (False, False)
    assert objects.put()
    assert not Objects(outside, other, bucket=first).put()

    rule = {"prefix": "a<&>/", "expireAfterDays": 77, "coolAfterDays": 33}
    rules = [rule, {"expireOldVersionsAfterDays": 55}]
    lacking = {"azure": "55", "minio": "33", "compatible": "33"}.get(store)
    await shop.edit(bucket, "NotAllowed", publicRead=True)
    await shop.edit(own, allowPublicBuckets=True)
    if lacking:
        await shop.edit(bucket, "Unsupported", lifecycle=rules)
        await shop.edit(own, unsupported="Skip")
    async with quiet(shop, [bucket], far):
        await shop.edit(bucket, lifecycle=rules, versioning=True)
    assert (await world.get(bucket)).status.condition("Supported").status == str(not lacking)
    versioning, public, text = objects.settings()
    assert versioning and public and "a<&>/" in text
    assert [days for days in ("33", "55", "77") if f" {days}" not in text] == [lacking] * bool(
        lacking
    )
    if store == "minio":
        trust = ssl.create_default_context(cadata=first["ca.crt"])
        url = f"{first['endpoint']}/{first['bucket']}/a"
        assert urllib.request.urlopen(url, context=trust).read() == b"text"
    async with quiet(shop, [bucket], far):
        await shop.edit(bucket, lifecycle=None, versioning=False, publicRead=False, keyRotation="2")
    assert objects.settings()[:2] == (False, False)
    assert "77" not in objects.settings()[2]
    assert not objects.put()
    assert (objects := Objects(outside, second := await shop.binding(bucket))).put()

    await shop.remove(bucket)  # which retains it, and its key
    assert (
        await shop.binding(
            bucket := await shop.add(Bucket, "photos", deletionPolicy="Delete", keyRotation="2")
        )
        == second
    )
    await world.client.delete(bucket)
    await world.reaches(bucket, "NotEmpty")
    objects.empty()
    await world.edit(bucket, keyRotation="wake")
    await world.gone(bucket)
    assert objects.settings() is None
    await eventually(lambda: _only(world, "admin", "other-bucket", "other-bucket-store"))


async def _only(world, *secrets):
    return await world.names(Secret) == list(secrets)


@pytest.mark.parametrize("store", ["aws", "minio"])
async def test_a_strangers_bucket_is_taken_only_once_it_is_tagged(shop, outside, store):
    await shop.add_class(**outside.part(store), default=True)
    s3, name = (
        outside.boto("s3", getattr(outside, store).url, region="us-east-1"),
        shop.world.namespace,
    )
    bucket = await shop.add(
        Bucket, "b", "UnknownName", adopt={"name": name}, deletionPolicy="Delete"
    )
    s3.create_bucket(Bucket=name)
    key, _, value = (
        (await shop.edit(bucket, "Conflict", versioning=True)).split()[-1].partition("=")
    )
    await shop.remove(bucket)
    s3.put_bucket_tagging(Bucket=name, Tagging={"TagSet": [{"Key": key, "Value": value}]})
    bucket = await shop.add(Bucket, "b", adopt={"name": name})
    before = await shop.binding(bucket)
    await shop.remove(bucket)
    bucket = await shop.add(Bucket, "heir", "Conflict", adopt={"name": name})
    value = (await shop.world.reaches(bucket, "Conflict"))["message"].rpartition("=")[2]
    s3.put_bucket_tagging(Bucket=name, Tagging={"TagSet": [{"Key": key, "Value": value}]})
    await shop.edit(bucket, keyRotation="wake")
    assert not Objects(outside, before).put()
    s3.delete_bucket(Bucket=name)
    await shop.edit(bucket, "Vanished", versioning=True)


async def test_databases_on_a_server_that_exists(shop, outside):
    world, pg = shop.world, outside.postgres
    given = {"host": pg.host, **refs("username", "password", "ca")}
    own = await shop.add_class(postgres=given, default=True, extensions=["citext"])
    async with quiet(shop, both := [], pg):
        for name in ("a-b", "a.b"):
            both.append(await shop.add(PostgreSQLDatabase, name, extensions=["citext"]))
    db, (first, other) = both[0], [await shop.binding(it) for it in both]
    with outside.connect(first) as sql:
        sql.execute("CREATE TABLE t AS SELECT 'kept'::citext")
        sql.execute(f"ALTER ROLE {first['username']} PASSWORD 'drifted'")
        sql.execute(f"GRANT CONNECT ON DATABASE {first['database']} TO PUBLIC")
        sql.execute(f"ALTER DATABASE {first['database']} SET default_transaction_read_only = on")
    await shop.edit(db, "NotAllowed", extensions=["file_fdw"])
    with pytest.raises(psycopg.OperationalError, match="permission denied"):
        outside.connect(other, dbname=first["database"])
    outside.connect(first).close()
    assert first["password"] not in pg.log.read_text()

    await shop.edit(db, extensions=None, passwordRotation="2")
    with pytest.raises(psycopg.OperationalError, match="password"):
        outside.connect(first)
    await shop.remove(db)
    db = await shop.add(PostgreSQLDatabase, "a-b", deletionPolicy="Delete")
    with outside.connect(await shop.binding(db)) as sql:
        assert sql.execute("SELECT * FROM t").fetchall() == [("kept",)]
        with outside.connect(other) as neighbour:
            neighbour.execute(f"GRANT USAGE ON SCHEMA public TO {first['username']}")
            await shop.remove(db)
            db = await shop.add(PostgreSQLDatabase, "a-b", deletionPolicy="Delete")
            outside.connect(await shop.binding(db)).close()
            neighbour.execute(f"REVOKE USAGE ON SCHEMA public FROM {first['username']}")
    await shop.remove(db)
    assert pg.sql(f"SELECT 1 FROM pg_roles WHERE rolname = '{first['username']}'") == []

    pg.sql(f"CREATE DATABASE {first['database']}")
    await shop.remove(
        await shop.add(PostgreSQLDatabase, "a-b", "Conflict", deletionPolicy="Delete")
    )
    pg.sql(f"DROP DATABASE {first['database']}")
    pg.sql(f"DROP DATABASE {other['database']}")
    await shop.edit(both[1], "Vanished", passwordRotation="2")
    await shop.edit(own, postgres={"ca": None, "port": 1})
    await world.reaches(both[1], "WouldMove")


async def test_a_client_cannot_leave_its_prefix(shop, outside):
    world, broker = shop.world, outside.mosquitto
    given = {"host": "127.0.0.1", "port": broker.port, **refs("username", "password", "ca")}
    await shop.add_class(mosquitto=given, default=True)
    till = await shop.add(MQTTAccess, "till", publish=["sales/+"])
    office = await shop.add(MQTTAccess, "office", subscribe=["#"], publish=["#"])
    written = broker.file.stat().st_mtime_ns
    await shop.again(till, office)
    assert broker.file.stat().st_mtime_ns == written

    first = await shop.binding(till)
    assert first.keys() == LOGIN | {"prefix"}
    home = first["prefix"]
    with Device(first) as sender, Device(await shop.binding(office)) as reader:
        assert reader.subscribe(f"{home}#")
        assert sender.publish(f"{home}sales/1")
        assert reader.received() == f"{home}sales/1"
        for topic in (
            "#",
            "+/#",
            "other/#",
            f"{home[:-1]}x/#",
            "$SYS/#",
            "$share/g/#",
            "$CONTROL/#",
        ):
            assert not reader.subscribe(topic), topic
        for topic in ("other/sales/1", f"{home[:-1]}x/a", "$CONTROL/dynamic-security/v1"):
            assert not reader.publish(topic), topic
        assert not sender.publish(f"{home}prices/1")
        assert not sender.subscribe(f"{home}sales/+")

    for topic in ("$SYS/#", "a/#/b", "a+", "/a", "%u/a", "a\nb"):
        assert repr(topic) in await shop.edit(till, "InvalidTopic", publish=[topic, "new"])
    with Device(first) as sender:
        assert (sender.publish(f"{home}sales/1"), sender.publish(f"{home}new")) == (False, True)
    await shop.edit(till, publish=None, passwordRotation="2")
    with pytest.raises(PermissionError), Device(first):
        pass
    with Device(await shop.binding(till)):
        await shop.remove(till)
    assert first["username"] not in broker.names()
    await shop.give(username="operator", password="wrong", ca=outside.identity.ca)
    await world.reaches(office, "Unauthorized")
    assert not kw.is_ready(await world.get(office))
