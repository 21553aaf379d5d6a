"""The reconciler of an MQTTAccess."""

import re

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import Secret
from kubewright.operators.services import backends, bindings, placing
from kubewright.operators.services.backends.protocols import Broker
from kubewright.operators.services.kinds import MQTTAccess
from kubewright.operators.services.placing import Place
from kubewright.operators.services.registry import EVERY, operator

# A wildcard is a whole level, and # is the last. Newer brokers put names in place of %c and %u.
_FILTER = re.compile(r"(?![$/])(([^/+#%]*|\+)/)*([^/+#%]*|\+|#)")


@operator.reconciler(MQTTAccess, owns=[Secret], reads=placing.READS, every=EVERY)
async def reconcile(access: MQTTAccess, ctx: kw.Context) -> None:
    place, spec = await placing.locate(access, ctx), access.spec
    given, name, api = place.spec.mosquitto, place.id.name, await _backend(ctx, place)
    assert given
    await placing.claim(access, ctx, place, await api.mark_of(name) or place.id.mark)
    prefix = given.prefix.replace("{namespace}", access.metadata.namespace)
    is_allowed = placing.allows(place.spec, access)
    publish, subscribe = (
        [prefix + topic for topic in topics if is_allowed and _is_valid(topic)]
        for topics in (spec.publish, spec.subscribe)
    )
    password = await bindings.password(access, ctx)
    await api.provide(place.id, password, publish, subscribe)

    values = workloads.login_values(
        "mqtts" if given.tls else "mqtt", given.host, given.port, name, password
    )
    authority = bindings.pem((await place.secrets(ctx)).get("ca", ""))
    await bindings.publish(access, ctx, "mqtt", values | {"prefix": prefix, "ca.crt": authority})
    place.check_allowed(access)
    for topic in (*spec.publish, *spec.subscribe):
        if not _is_valid(topic):
            said = f"{topic!r} is not granted: it must be a topic filter under {prefix}"
            raise kw.Failed("InvalidTopic", f"{said}, with no % and no leading $ or /")


@reconcile.finalizer(when=placing.is_to_be_deleted)
async def delete(access: MQTTAccess, ctx: kw.Context) -> None:
    if access.status.name:
        place = await placing.locate(access, ctx)
        api = await _backend(ctx, place)
        if await api.mark_of(place.id.name) in (None, place.id.mark):
            await api.delete(place.id.name)
    await workloads.forget_credentials(ctx)


async def _backend(ctx: kw.Context, place: Place) -> Broker:
    return await ctx.use(backends.broker, place.spec, await place.secrets(ctx))


def _is_valid(topic: str) -> bool:
    return topic.isprintable() and topic.count("/") < 100 and bool(_FILTER.fullmatch(topic))
