"""The reconciler of a Bucket. A new key is stored, then published; then the old one is revoked."""

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import Secret
from kubewright.operators.services import backends, bindings, placing
from kubewright.operators.services.backends.protocols import Buckets, Key, Rule, Settings
from kubewright.operators.services.kinds import Bucket
from kubewright.operators.services.placing import Place
from kubewright.operators.services.registry import EVERY, operator


@operator.reconciler(Bucket, owns=[Secret], reads=placing.READS, every=EVERY)
async def reconcile(bucket: Bucket, ctx: kw.Context) -> None:
    place = await placing.locate(bucket, ctx)
    api, status = await _backend(ctx, place), bucket.status
    if (mark := await api.mark_of(place.id.name)) is None:
        _wanted(bucket, ctx, place)  # what is refused is not made
    await placing.claim(bucket, ctx, place, mark)
    if mark != place.id.mark:
        await api.create(place.id)
    is_public = bucket.spec.public_read and place.spec.allow_public_buckets
    if not (is_public and placing.allows(place.spec, bucket)):
        await api.set_public(place.id.name, False)  # first, whatever else is refused

    key = await _key(bucket, ctx, place, api)
    where = await api.address(place.id.name)
    values = {"endpoint": where.endpoint, "region": where.region, "bucket": where.bucket}
    values |= {"access-key-id": key.id, "secret-access-key": key.secret}
    await bindings.publish(bucket, ctx, where.type, values | {"ca.crt": bindings.pem(where.ca)})
    if status.credential_hash != workloads.digest(key.secret):
        await api.revoke(place.id, keep=key)
        status.credential_hash = workloads.digest(key.secret)

    await api.configure(place.id.name, _wanted(bucket, ctx, place))
    if is_public:
        await api.set_public(place.id.name, True)


@reconcile.finalizer(when=placing.is_to_be_deleted)
async def delete(bucket: Bucket, ctx: kw.Context) -> None:
    if bucket.status.name:
        place = await placing.locate(bucket, ctx)
        api = await _backend(ctx, place)
        mark = await api.mark_of(place.id.name)
        if is_ours := mark is not None and placing.is_ours(bucket, place, mark):
            said = "empty it, with its old versions; or set deletionPolicy to Retain"
            ctx.require(await api.delete_if_empty(place.id.name), "NotEmpty", said, EVERY / 10)
        if is_ours or mark is None:
            await api.dismiss(place.id)
    await workloads.forget_credentials(ctx)


async def _backend(ctx: kw.Context, place: Place) -> Buckets:
    return await ctx.use(backends.buckets, place.backend.name, place.spec, await place.secrets(ctx))


async def _key(bucket: Bucket, ctx: kw.Context, place: Place, api: Buckets) -> Key:
    """A backend shows a secret only once. One that a crash kept from being stored is revoked."""
    await api.grant(place.id)
    name, rotation = bindings.store_name(bucket), workloads.digest(bucket.spec.key_rotation)
    store = await ctx.ensure(Secret(metadata=kw.ObjectMeta(name=name)), retain=True)
    id, secret, known = (store.data.get(key, b"").decode() for key in ("id", "secret", "rotation"))
    key = Key(id, secret)
    if known != rotation or not await api.accepts(place.id, key):
        key = await api.issue(place.id, keep=key)
    values = {"id": key.id, "secret": key.secret, "rotation": rotation}
    await ctx.apply(Secret(metadata=kw.ObjectMeta(name=name), string_data=values), retain=True)
    return key


def _wanted(bucket: Bucket, ctx: kw.Context, place: Place) -> Settings:
    spec = bucket.spec
    place.check_allowed(bucket)
    if spec.public_read and not place.spec.allow_public_buckets:
        said = f"ServiceClass {place.service_class.metadata.name} allows no public buckets"
        raise kw.Failed("NotAllowed", said)
    given = [{key: value for key, value in r.to_dict().items() if value} for r in spec.lifecycle]
    if any(rule.keys() <= {"prefix"} for rule in given):
        raise kw.Failed("InvalidRule", "a lifecycle rule must say what happens, after some days")
    skipped = place.skipped(ctx, {key for rule in given for key in rule})
    days = "expireAfterDays", "expireOldVersionsAfterDays", "coolAfterDays"
    rules = [
        Rule(rule.get("prefix", ""), *(0 if key in skipped else rule.get(key, 0) for key in days))
        for rule in given
        if rule.keys() - skipped - {"prefix"}
    ]
    return Settings(spec.versioning, tuple(rules))
