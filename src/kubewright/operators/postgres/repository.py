"""The pod that keeps a repository. Members reach a volume or a bucket only through it."""

import secrets

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core import v1 as core
from kubewright.k8s.core.v1 import Pod, Secret
from kubewright.k8s.meta.v1 import LabelSelector
from kubewright.operators.postgres import names, pods
from kubewright.operators.postgres.kinds import PostgresCluster
from kubewright.operators.postgres.lineage import Lineage, save
from kubewright.operators.postgres.recovery_kinds import S3, Source
from kubewright.operators.postgres.settings import PGBACKREST, ini
from kubewright.operators.postgres.surroundings import service
from kubewright.workloads import naming

CONFIG, PASSPHRASE, CA = "pgbackrest.conf", "passphrase", "s3-ca.crt"
CLAIM, SETTINGS = f"{names.CLUSTER}-claim", f"{names.CLUSTER}-settings"
"""Annotation on a repository's Secret: its volume, if it is on one."""
FOLDER = "/repository"


async def keep(cluster: PostgresCluster, ctx: kw.Context, lineage: Lineage, salt: bytes) -> None:
    """The cluster's own. Its Secret is retained, and holds all that a restore needs to know."""
    backups, storage = cluster.spec.backups, cluster.spec.storage
    secret = Secret(metadata=naming.metadata(cluster, "repository"))
    old = await ctx.get(Secret, secret.metadata.name)
    passphrase = await _passphrase(cluster, ctx, lineage, old)
    options: dict[str, object] = {
        "repo1-retention-full": backups.retention.full,
        "repo1-retention-diff": backups.retention.differential or 9999,
        "repo1-bundle": "y",
        "start-fast": "y",
    }
    home = f"/{cluster.metadata.namespace}/{cluster.metadata.name}"
    secret.data = await _contents(ctx, backups.s3, home, passphrase, options)
    if not backups.s3:
        secret.metadata.annotations[CLAIM] = secret.metadata.name
    by_hand = bool(old and old.metadata.labels.get(names.CLUSTER) == cluster.metadata.name)
    await ctx.apply(secret, retain=True, adopt=by_hand)
    lineage.has_repository = True
    await save(cluster, ctx, lineage)
    claims, volume = [], backups.volume or workloads.Storage(size=storage.size * 2)
    if not backups.s3:
        volume.class_name = volume.class_name if backups.volume else storage.class_name
        claim = volume.claim(secret.metadata.name, naming.labels(cluster, "repository"))
        claims.append(await ctx.ensure(claim, retain=True))
    await _serve(cluster, ctx, lineage, "repository", secret, salt)
    with ctx.stage("BackupVolume"):
        sizes = [claim.spec.resources.requests["storage"] for claim in claims if not backups.volume]
        await workloads.grow(ctx, claims, max([volume.size, *sizes]))


async def open_source(
    cluster: PostgresCluster, ctx: kw.Context, lineage: Lineage, source: Source, salt: bytes
) -> None:
    """Another cluster's, for as long as this one is restored from it."""
    secret = Secret(metadata=naming.metadata(cluster, "source"))
    if source.cluster:
        theirs = await ctx.need(Secret, f"{source.cluster}-repository")
        if theirs.metadata.labels.get(names.CLUSTER) != source.cluster:
            raise kw.Failed("NoBackup", f"Secret {theirs.metadata.name} is not a repository's")
        secret.data = theirs.data
        if claim := theirs.metadata.annotations.get(CLAIM):
            secret.metadata.annotations[CLAIM] = claim
    else:
        passphrase = await _line(ctx, source.passphrase) if source.passphrase else ""
        secret.data = await _contents(ctx, source.s3, "", passphrase, {})
    await ctx.apply(secret)
    busy = {names.CLUSTER: source.cluster or "", names.COMPONENT: "repository"}
    shared = CLAIM in secret.metadata.annotations and await ctx.list(Pod, labels=busy)
    await _serve(cluster, ctx, lineage, "source", secret, salt, busy if shared else None)


async def pod_of(cluster: PostgresCluster, ctx: kw.Context, which: str = "repository") -> Pod:
    """Its one pod, once that is ready and has the latest settings."""
    found = await ctx.list(Pod, labels=naming.labels(cluster, which))
    live = await ctx.get(Deployment, naming.name(cluster, which))
    if kw.is_ready(live) and len(found) == 1 and kw.is_ready(found[0]):
        return found[0]
    said = workloads.trouble(found[-1]) if found else "does not exist"
    raise kw.Wait("RepositoryNotReady", f"the pod of {naming.name(cluster, which)} {said}")


async def _passphrase(
    cluster: PostgresCluster, ctx: kw.Context, lineage: Lineage, old: Secret | None
) -> str:
    backups, name = cluster.spec.backups, naming.name(cluster, "repository")
    stored = old.data.get(PASSPHRASE, b"").decode(errors="replace").strip() if old else ""
    given = await _line(ctx, backups.passphrase) if backups.passphrase else ""
    if stored and (not backups.encrypted or given not in ("", stored)):
        raise kw.Failed("PassphraseChanged", f"the backups need the passphrase in Secret {name}")
    if stored or given or not backups.encrypted:
        return stored or given
    if old and CONFIG in old.data:
        raise kw.Failed("PassphraseChanged", "the backups that exist are not encrypted")
    if lineage.has_repository:
        raise kw.Failed(
            "PassphraseLost", f"Secret {name} is gone; put it back, as the runbook says"
        )
    return secrets.token_urlsafe(32)


async def _line(ctx: kw.Context, ref: kw.SecretRef) -> str:
    if not (text := (await ctx.secret(ref)).strip()).isprintable() or not text:
        raise kw.Failed("InvalidSecret", f"{ref.key} in Secret {ref.name} is not one line of text")
    return text


async def _contents(
    ctx: kw.Context, s3: S3 | None, home: str, passphrase: str, more: dict[str, object]
) -> dict[str, bytes]:
    options, data = {**PGBACKREST, **more, "repo1-path": FOLDER}, {}
    if passphrase:
        data[PASSPHRASE] = passphrase
        options |= {"repo1-cipher-type": "aes-256-cbc", "repo1-cipher-pass": passphrase}
    if s3:
        host, _, port = s3.endpoint.partition(":")
        options |= {
            "repo1-type": "s3",
            "repo1-path": s3.path or home,
            "repo1-s3-bucket": s3.bucket,
            "repo1-s3-endpoint": host,
            "repo1-storage-port": port or 443,
            "repo1-s3-region": s3.region,
            "repo1-s3-uri-style": "path" if s3.path_style else "host",
            "repo1-s3-key": await _line(ctx, s3.access_key),
            "repo1-s3-key-secret": await _line(ctx, s3.secret_key),
        }
        if s3.ca:
            data[CA] = f"{await ctx.secret(s3.ca)}\n"
            options["repo1-storage-ca-file"] = f"{names.FILES}/{CA}"
    return {key: text.encode() for key, text in (data | {CONFIG: ini("global", options)}).items()}


async def _serve(
    cluster: PostgresCluster,
    ctx: kw.Context,
    lineage: Lineage,
    which: str,
    secret: Secret,
    salt: bytes,
    beside: dict[str, str] | None = None,
) -> None:
    # pgBackRest talks only to its own version, and it is the primary that must go on archiving.
    primary = cluster.status.primary and await ctx.get(Pod, cluster.status.primary)
    image = primary.spec.containers[0].image if primary else lineage.image or cluster.spec.image
    main = pods.container("pgbackrest", image, *pods.SERVER)
    main.resources = workloads.sized(cluster.spec.backups.resources, "50m", "64Mi")
    ping = core.ExecAction(command=["pgbackrest", "server-ping"])
    main.startup_probe = core.Probe(exec=ping, period_seconds=1, failure_threshold=60)
    files = pods.config(cluster, "reloading.sh"), pods.secret(secret.metadata.name)
    pod = pods.template(cluster, which, [main], *files, pods.certificate(cluster, "member"))
    pod.metadata.annotations[SETTINGS] = workloads.digest(salt, secret.data)
    pod.spec.termination_grace_period_seconds = 5
    if claim := secret.metadata.annotations.get(CLAIM):
        pods.mount_claim(pod.spec, claim, FOLDER, read_only=which == "source")
    if beside:  # a volume can be shared only within one node
        peers = LabelSelector(match_labels=beside)
        term = core.PodAffinityTerm(label_selector=peers, topology_key="kubernetes.io/hostname")
        pod.spec.affinity.pod_affinity.required_during_scheduling_ignored_during_execution = [term]
    made = pods.deployment(cluster, pod, 1)
    made.spec.strategy.type = "Recreate"
    await ctx.apply(made)
    await ctx.apply(service(cluster, which, which, names.PGBACKREST))
