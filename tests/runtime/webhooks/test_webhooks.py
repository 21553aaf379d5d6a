"""A real API server calls real operator processes, which run under their generated RBAC."""

import asyncio
import base64
import importlib.util
import shutil
import ssl
import subprocess
from datetime import timedelta

import pytest

import kubewright as kw
from kubewright import pki
from kubewright.k8s.core.v1 import ConfigMap, Secret
from kubewright.manifests.cluster import apply, resolve
from kubewright.manifests.installation import installation, out_of_cluster_installation
from kubewright.manifests.options import Options
from kubewright.runtime.webhooks import certificates
from kubewright.testing import eventually
from kubewright.testing.runner import install
from kubewright.testing.workspace import free_ports
from support.operators import hooked
from support.processes import Copy, cli
from support.world import crd_of, meta, unique


class Hooked:
    def __init__(self, world, workspace, monkeypatch):
        self.world, self.workspace, self.group = world, workspace, f"{unique()}.test"
        monkeypatch.setenv("HOOKED_GROUP", self.group)
        spec = importlib.util.spec_from_file_location("support.operators.hooked", hooked.__file__)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        self.Old, self.Site, self.operator = module.SiteV1alpha1, module.Site, module.operator
        [self.port] = free_ports(1)
        name, url = self.operator.name, f"https://127.0.0.1:{self.port}"
        self.objects = out_of_cluster_installation(
            self.operator, Options(name=name, namespace=world.namespace, webhook_url=url)
        )

    def start(self, *flags, port=None):
        namespace = self.world.namespace
        user = f"system:serviceaccount:{namespace}:{self.operator.name}"
        kubeconfig = self.world.cluster.kubeconfig_for(user, namespace=namespace)
        flags = "--deadline=certificate_poll=0.3", *flags
        return Copy(
            self.workspace, hooked.__file__, kubeconfig, *flags, webhook_port=port or self.port
        )

    async def up(self):
        await install(self.world.cluster, self.objects)
        copy = await self.start().ready()
        await eventually(self.works)
        return copy

    async def works(self):
        try:
            return await self.world.client.create(self.old("probe", "a:1"), dry_run=True)
        except kw.ApiError:
            return False

    def old(self, name, address):
        return kw.from_dict({"metadata": {"name": name}, "spec": {"address": address}}, self.Old)

    def site(self, name="s", host="a", port=80, **more):
        spec = {"host": host, "port": port, **more}
        return kw.from_dict({"metadata": {"name": name}, "spec": spec}, self.Site)

    async def served(self, port=None):
        """The certificate that a new connection gets."""
        return await asyncio.to_thread(ssl.get_server_certificate, ("127.0.0.1", port or self.port))


@pytest.fixture
async def hooks(bare_world, workspace, monkeypatch):
    hooks = Hooked(bare_world, workspace, monkeypatch)
    yield hooks
    for data in reversed(hooks.objects):
        if data["kind"].endswith("Configuration"):
            await bare_world.client.delete(await resolve(bare_world.client, data))


async def test_defaulting_and_validation(hooks, bare_world):
    client, copy = bare_world.client, await hooks.up()
    site = await client.create(hooks.site(owner="protected"))
    assert site.metadata.labels == {"hooked.test/host": "a"}
    with pytest.raises(kw.Forbidden, match="the port can only go up$"):
        await bare_world.edit(site, port=1)
    with pytest.raises(kw.Forbidden, match="it is protected"):
        await client.delete(site)
    with pytest.raises(kw.ApiError, match="the webhook failed: KeyError: 'a bug'"):
        await client.create(hooks.site("other", "crash"))
    with pytest.raises(kw.Invalid, match="spec.host: Required"):
        await bare_world.widget("other", hooks.Site, port=1)
    manifest = kw.model.codec.encode(hooks.site("warned", port=23).to_dict())
    kubectl = [bare_world.cluster.bin / "kubectl", "--kubeconfig", bare_world.cluster.kubeconfig]
    result = subprocess.run(
        [*kubectl, "create", "--dry-run=server", "-f-"], input=manifest, capture_output=True
    )
    assert result.stderr == b"Warning: port 23 is unwise\n"

    await client.create(ConfigMap(metadata=meta("unchecked"), data={"forbidden": ""}))
    with pytest.raises(kw.Forbidden, match="no such key"):
        checked = meta("c", labels={hooks.group: "checked"})
        await client.create(ConfigMap(metadata=checked, data={"forbidden": ""}))
    path = f"/validate-{hooks.group.replace('.', '-')}-v1-site"
    assert (
        copy.metric(f'controller_runtime_webhook_requests_total{{code="200",webhook="{path}"') > 3
    )


async def test_a_rule_made_later_does_not_hold_a_finalizer(hooks, bare_world):
    await install(bare_world.cluster, [crd_of(hooks.Site)])
    site = hooks.site(host="crash")
    site.metadata.finalizers = ["a.io/a"]
    site = await bare_world.client.create(site)
    await bare_world.client.delete(site)
    await hooks.up()
    abandon = {"annotations": {"kubewright.dev/abandon": "true"}}
    await bare_world.client.patch(site, {"metadata": abandon})
    await bare_world.client.patch(site, {"metadata": {"finalizers": []}})
    await bare_world.gone(site)


async def test_an_old_object_is_read_as_v1_and_then_migrated(hooks, bare_world):
    client = bare_world.client
    [crd] = await apply(client, [crd_of(hooks.Old)])
    old = hooks.old("stored", "example.com:8080")
    old.metadata.annotations["kept"] = "yes"
    await client.create(old)
    # The CRD now needs a webhook that has no caBundle, and the cache needs the CRD.
    await hooks.up()
    site = await client.get(hooks.Site, "stored")
    assert (site.spec.host, site.spec.port, site.metadata.annotations) == (
        "example.com",
        8080,
        {"kept": "yes"},
    )
    await bare_world.reaches(site)
    assert (await client.get(hooks.Old, "stored")).status.condition("Ready").status == "True"

    made = (await bare_world.status(site))["made"]
    await client.patch(old, {"metadata": {"labels": {"through": "the-old-version"}}})
    assert (await bare_world.status(site))["made"] == made

    for address in ("a:1", "b:2"):  # managers in two versions make the server convert fragments
        await bare_world.reaches(await client.apply(hooks.old("applied", address)))
    assert (await client.get(hooks.Site, "applied")).spec.to_dict() == {
        "host": "b",
        "port": 2,
        "owner": "",
    }
    with pytest.raises(kw.ApiError, match="cannot convert Site .*bad from .*invalid literal"):
        await client.create(hooks.old("bad", "a:b"))

    assert (await bare_world.status(crd))["storedVersions"] == ["v1alpha1", "v1"]
    login = "--kubeconfig", bare_world.cluster.kubeconfig
    assert (
        cli("migrate", hooks.operator.source or hooked.__file__, *login).stdout
        == f"migrated 2 sites.{hooks.group}\n"
    )
    assert cli("migrate", hooked.__file__, *login).stdout == "nothing to migrate\n"
    await apply(client, [crd_of(hooks.Site)])  # the server refuses this while v1alpha1 is stored
    assert (await client.get(hooks.Site, "stored")).spec.port == 8080


async def test_migration_rewrites_an_object_that_nothing_else_touches(hooks, bare_world):
    client = bare_world.client
    await apply(client, [crd_of(hooks.Old)])
    await client.create(hooks.old("idle", "a:1"))
    await install(bare_world.cluster, hooks.objects)
    copy = await hooks.start("--selector=nothing").ready()
    await eventually(hooks.works)
    assert (
        cli("migrate", hooked.__file__, "--kubeconfig", bare_world.cluster.kubeconfig).returncode
        == 0
    )
    copy.process.kill()
    assert (await client.get(hooks.Site, "idle")).spec.host == "a"  # with no webhook to convert it


@pytest.mark.slow
async def test_no_write_fails_while_the_authority_rotates_under_two_replicas(hooks, bare_world):
    client, [other_port] = bare_world.client, free_ports(1)
    await install(bare_world.cluster, hooks.objects)
    leader = await hooks.start("--leader-elect", port=other_port).ready()
    await leader.says("Leading")
    await hooks.start("--leader-elect").ready()  # the one that is called is a standby
    await eventually(hooks.works)
    store, writes = await client.get(Secret, certificates.secret_name(hooks.operator)), 0
    seen = [await hooks.served()]
    for _ in range(2):
        await client.patch(store, {"metadata": {"annotations": {"kubewright.dev/rotate": "true"}}})
        while (certificate := await hooks.served()) in seen or certificate != await hooks.served(
            other_port
        ):
            writes += 1
            await client.apply(hooks.old("steady", f"a:{writes}"))
            # The API server keeps its connections, so try the trust that a new one would need.
            bundle = bare_world.kubectl(
                "get",
                "mutatingwebhookconfiguration",
                hooks.operator.name,
                "-o=jsonpath={..caBundle}",
            )
            trust = ssl.create_default_context(cadata=base64.b64decode(bundle).decode())
            for port in (hooks.port, other_port):
                (await asyncio.open_connection("127.0.0.1", port, ssl=trust))[1].close()
        seen.append(certificate)
    await client.apply(hooks.old("steady", f"a:{writes + 1}"))
    assert writes > 2
    assert base64.b64decode(bundle).count(b"BEGIN CERTIFICATE") in (2, 3)


@pytest.mark.parametrize(("days_left", "rotates"), [(300, False), (100, True)])
async def test_a_certificate_is_replaced_in_its_last_third(
    bare_world, monkeypatch, days_left, rotates
):
    with monkeypatch.context() as patch:
        patch.setattr(certificates, "LIFETIME", timedelta(days_left))
        data = certificates._issue("", ["a.test"])
    source = certificates.SelfManaged(hooked.operator, bare_world.client)
    stepped = source._step(data, ["a.test"], asked=False)
    assert (stepped["tls.crt"], "next-tls.crt" in stepped) == (data["tls.crt"], rotates)
    assert source._step(stepped, ["a.test"], asked=False) == stepped  # not trusted everywhere yet


async def test_a_mounted_certificate_is_reloaded_and_the_last_good_one_kept(
    hooks, bare_world, tmp_path
):
    authority = pki.new_authority("as from cert-manager", timedelta(1))
    first, second = (pki.issue(authority, "a", timedelta(1), hosts=["127.0.0.1"]) for _ in "12")

    def mount(certificate, key):
        (folder := tmp_path / unique()).mkdir()
        (folder / "tls.crt").write_bytes(certificate)
        (folder / "tls.key").write_bytes(key)
        (tmp_path / "fresh").symlink_to(folder)
        (tmp_path / "fresh").replace(tmp_path / "certs")
        return folder

    for obj in hooks.objects:
        conversion = obj.get("spec", {}).get("conversion", {}).get("webhook")
        for hook in [conversion] if conversion else obj.get("webhooks", []):
            hook["clientConfig"]["caBundle"] = authority.certificate
    await install(bare_world.cluster, hooks.objects)
    copy = hooks.start(f"--webhook-cert-dir={tmp_path / 'certs'}")
    await eventually(lambda: "webhooks: cannot read" in copy.probe("/readyz/webhooks")[1])
    folder = mount(first.certificate, first.key)
    await eventually(hooks.works)
    shutil.rmtree(folder)
    await eventually(
        lambda: copy.log.count("Cannot refresh the webhook certificate: cannot read") > 1
    )
    mount(second.certificate, first.key)
    await copy.says("not a matching PEM pair")
    assert (await hooks.served(), copy.probe("/readyz/webhooks")[0]) == (
        first.certificate.decode(),
        200,
    )
    mount(second.certificate, second.key)

    async def switched():
        return await hooks.served() == second.certificate.decode()

    await eventually(switched)
    assert await hooks.works()


async def test_cert_manager_objects_pass_its_real_crds(bare_world, corpus):
    for path in corpus.glob("crds/cert-manager*"):
        await apply(bare_world.client, kw.model.yaml.load_objects(path))
    options = Options(name="hooked", namespace=bare_world.namespace, cert_manager=True)
    objects = installation(hooked.operator, options)
    for data in objects:
        await bare_world.client.apply(await resolve(bare_world.client, data), dry_run=True)
    injected = [
        o["kind"]
        for o in objects
        if "cert-manager.io/inject-ca-from" in o["metadata"].get("annotations", ())
    ]
    assert len(injected) == 3
    assert "secrets" not in str([obj.get("rules") for obj in objects])
