"""Reconciles an MQTTAccess: a client on a broker, confined to topics under a prefix.

The placement is the client's class, backend and name on the broker. `take_ownership` stores it in
the status, and fails if a client of that name belongs to someone else.
"""

import re

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import Secret
from kubewright.operators.services import credentials
from kubewright.operators.services.backends import providers
from kubewright.operators.services.backends.protocols import BrokerApi, Ownership
from kubewright.operators.services.kinds import MQTTAccess
from kubewright.operators.services.placement import (
    READS,
    Placement,
    has_delete_policy,
    is_allowed,
    require_allowed,
    resolve,
    take_ownership,
)
from kubewright.operators.services.registry import RESYNC_INTERVAL, operator

MAX_TOPIC_LEVELS = 100

# A wildcard must be a whole level, and # must be the last level. % is forbidden because newer
# brokers replace %c and %u with the client's ID and user name.
_TOPIC_FILTER = re.compile(r"(?![$/])(([^/+#%]*|\+)/)*([^/+#%]*|\+|#)")


@operator.reconciler(MQTTAccess, owns=[Secret], reads=READS, every=RESYNC_INTERVAL)
async def reconcile(access: MQTTAccess, ctx: kw.Context) -> None:
    placement = await resolve(access, ctx)
    section = placement.class_spec.mosquitto
    assert section
    api = await _open_backend(ctx, placement)
    ownership = await api.ownership(placement.id)
    if ownership is Ownership.ABSENT:
        # A client holds no data, so one that has vanished is simply created again.
        ownership = Ownership.OWNED
    await take_ownership(access, ctx, placement, ownership)

    prefix = section.prefix.replace("{namespace}", access.metadata.namespace)
    publish: list[str] = []
    subscribe: list[str] = []
    if is_allowed(access, placement.service_class):
        publish = _valid_topics_under(prefix, access.spec.publish)
        subscribe = _valid_topics_under(prefix, access.spec.subscribe)
    password = await credentials.ensure_password(access, ctx)
    await api.ensure(placement.id, password, publish, subscribe)

    scheme = "mqtts" if section.tls else "mqtt"
    values = workloads.login_values(scheme, section.host, section.port, placement.id.name, password)
    secrets = await placement.read_secrets(ctx)
    values["prefix"] = prefix
    values["ca.crt"] = credentials.normalize_pem(secrets.get("ca", ""))
    await credentials.publish(access, ctx, "mqtt", values)

    # These checks come last, so that a refused spec still takes the old permissions away.
    require_allowed(access, placement.service_class)
    _require_valid_topics(access, prefix)


@reconcile.finalizer(when=has_delete_policy)
async def finalize(access: MQTTAccess, ctx: kw.Context) -> None:
    if access.status.name:
        placement = await resolve(access, ctx)
        api = await _open_backend(ctx, placement)
        # Even if the client is absent, the broker's role with its permissions may be left.
        if await api.ownership(placement.id) in (Ownership.OWNED, Ownership.ABSENT):
            await api.delete(placement.id.name)
    await workloads.forget_credentials(ctx)


async def _open_backend(ctx: kw.Context, placement: Placement) -> BrokerApi:
    secrets = await placement.read_secrets(ctx)
    return await ctx.use(providers.broker, placement.class_spec, secrets)


def _valid_topics_under(prefix: str, topics: list[str]) -> list[str]:
    return [prefix + topic for topic in topics if _is_valid(topic)]


def _require_valid_topics(access: MQTTAccess, prefix: str) -> None:
    for topic in (*access.spec.publish, *access.spec.subscribe):
        if not _is_valid(topic):
            message = (
                f"{topic!r} is not granted: it must be a topic filter under {prefix}, "
                "with no % and no leading $ or /"
            )
            raise kw.Failed("InvalidTopic", message)


def _is_valid(topic: str) -> bool:
    if not topic.isprintable() or topic.count("/") >= MAX_TOPIC_LEVELS:
        return False
    return _TOPIC_FILTER.fullmatch(topic) is not None
