"""Subjects for `verify` that keep data in PVCs and Secrets, and can lose it.

Importing this module adds them to the tables in `subjects`.
"""

import secrets

import kubewright as kw
from kubewright.k8s.apps.v1 import StatefulSet
from kubewright.k8s.core.v1 import ConfigMap, PersistentVolumeClaim, Secret
from support.operators.subjects import (
    BUGGY,
    SOUND,
    app_for,
    cloud,
    delete_by_name,
    login,
    meta,
    name_of,
    password_in,
    settings,
    subject,
)

PVC = PersistentVolumeClaim
LABELS = {"app": "shop"}


def volume(name, **annotations):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    metadata = {"name": name, "labels": LABELS, "annotations": annotations}
    return kw.from_dict({"metadata": metadata, "spec": spec}, PVC)


def generated_volume(**annotations):
    pvc = volume("unnamed", **annotations)
    pvc.metadata = kw.ObjectMeta(generate_name="data-", annotations=annotations)
    return pvc


@subject(BUGGY, "restore", owns=[Secret])
async def new_password_when_the_status_is_empty(shop, ctx):
    """A restored parent has no status, so the restored password is overwritten."""
    if not shop.status.made:
        await ctx.apply(login(secrets.token_urlsafe()))  # BUG
        shop.status.made = True


@subject(BUGGY, "restore", owns=[PVC])
async def volume_named_after_the_uid(shop, ctx):
    """A restored parent has a new UID, so it passes over its restored PVC."""
    await ctx.apply(volume(f"data-{shop.metadata.uid[:8]}"))  # BUG


@subject(BUGGY, "restore")
async def external_name_without_the_namespace(shop, ctx):
    """A parent that was restored into another namespace deletes the original's database."""
    api = await ctx.use(cloud)
    if not await api.find(shop.metadata.name):
        await api.create(shop.metadata.name)


@external_name_without_the_namespace.finalizer
async def _(shop, ctx):
    api = await ctx.use(cloud)
    await api.delete(await api.find(shop.metadata.name))  # BUG


@subject(BUGGY, "restore", owns=[PVC], may=[kw.Access(PVC, "delete")])
async def deletes_by_label(shop, ctx):
    """A copy of its PVC has the same labels, and is deleted."""
    await ctx.apply(volume("data"))
    for pvc in await ctx.list(PVC, labels=LABELS):
        if pvc.metadata.name != "data":
            await ctx.delete(pvc)  # BUG


@subject(BUGGY, "orphan", owns=[PVC])
async def deletes_what_the_garbage_collector_left(shop, ctx):
    """Its finalizer deletes the PVC that the user has asked to orphan."""
    await ctx.apply(volume("data"))


@deletes_what_the_garbage_collector_left.finalizer
async def _(shop, ctx):
    pvc = await ctx.get(PVC, "data", fresh=True)
    if pvc and ("orphan" in shop.metadata.finalizers or not pvc.metadata.owner_references):
        await ctx.delete(pvc)  # BUG


@subject(BUGGY, "refusal", owns=[PVC])
async def deletes_and_creates_when_refused(shop, ctx):
    wanted = volume("data", text=shop.spec.text, size=str(shop.spec.size))
    try:
        await ctx.apply(wanted)
    except kw.Invalid:
        await ctx.delete(wanted)  # BUG
        raise


NEWEST_GENERATION = {}


@subject(BUGGY, "rollback", owns=[ConfigMap])
async def remembers_the_newest_generation(shop, ctx):
    """After a rollback of etcd, generations repeat, and the next edit is ignored."""
    if shop.metadata.generation > NEWEST_GENERATION.get(shop.metadata.uid, 0):
        await ctx.apply(settings(text=shop.spec.text, size=str(shop.spec.size)))  # BUG
        NEWEST_GENERATION[shop.metadata.uid] = shop.metadata.generation


LAST_GENERATION = {}


@subject(BUGGY, "rollback", owns=[ConfigMap])
async def starts_over_when_the_generation_goes_back(shop, ctx):
    """The new database looks like the old one, so only the deletion gives it away."""
    await ctx.apply(settings(text=shop.spec.text))
    api = await ctx.use(cloud)
    if shop.metadata.generation < LAST_GENERATION.get(shop.metadata.uid, 0):
        await api.delete(await api.find(name_of(shop)))  # BUG
    LAST_GENERATION[shop.metadata.uid] = shop.metadata.generation
    if not await api.find(name_of(shop)):
        await api.create(name_of(shop))


starts_over_when_the_generation_goes_back.finalizer(delete_by_name)


@subject(BUGGY, "orphan", owns=[PVC, Secret])
async def new_encryption_key_for_an_orphaned_volume(shop, ctx):
    await ctx.apply(volume("data"))
    if not shop.status.made:
        data = {"encryption-key": secrets.token_urlsafe()}
        await ctx.apply(Secret(metadata=meta("key"), string_data=data))  # BUG
        shop.status.made = True


@subject(BUGGY, "crash", owns=[Secret])
async def starts_over_after_a_crash(shop, ctx):
    """The run ends exactly like the clean one, so only the deletion gives it away."""
    if not shop.status.made and (half_made := await ctx.get(Secret, "login")):
        await ctx.delete(half_made)  # BUG
    await ctx.ensure(login(secrets.token_urlsafe()))
    shop.status.made = True


@subject(BUGGY, "change", owns=[PVC])
async def replaces_a_generated_volume_on_a_change(shop, ctx):
    """Each change ends like a new object, but with an empty volume."""
    current = False
    for pvc in await ctx.list(PVC, owned=True):
        if pvc.metadata.annotations["text"] == shop.spec.text:
            current = True
        else:
            await ctx.delete(pvc)  # BUG
    if not current:
        await ctx.create(generated_volume(text=shop.spec.text))


@subject(SOUND, owns=[PVC, Secret])
async def volumes_that_are_pruned(shop, ctx):
    await ctx.ensure(login(secrets.token_urlsafe()))
    for number in range(shop.spec.size):
        try:
            await ctx.apply(volume(f"data-{number}", text=shop.spec.text))
        except kw.Invalid as error:
            ctx.event("CannotChange", str(error), warning=True)
    await ctx.prune()


@subject(SOUND, owns=[StatefulSet, Secret], may=[kw.Access(PVC, "get", "delete")])
async def stateful_set_whose_finalizer_deletes_its_volume(shop, ctx):
    password = password_in(await ctx.ensure(login(secrets.token_urlsafe())))
    api = await ctx.use(cloud)
    if not await api.find(name_of(shop)):
        await api.create(name_of(shop), password)
    server = StatefulSet(metadata=meta("shop"))
    deployment = app_for(shop)
    server.spec.replicas = 1
    server.spec.selector = deployment.spec.selector
    server.spec.template = deployment.spec.template
    server.spec.volume_claim_templates = [volume("data")]
    await ctx.apply(server)
    await ctx.prune()


@stateful_set_whose_finalizer_deletes_its_volume.finalizer
async def _(shop, ctx):
    await delete_by_name(shop, ctx)
    await ctx.delete(StatefulSet(metadata=meta("shop")))
    if pvc := await ctx.get(PVC, "data-shop-0"):
        await ctx.delete(pvc)
