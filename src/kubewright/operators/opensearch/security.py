"""Users and roles, entry by entry. So the plugin checks each, and those made elsewhere stay."""

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import ConfigMap, Secret
from kubewright.operators.opensearch import names, securityconfig
from kubewright.operators.opensearch import record as records
from kubewright.operators.opensearch.api import SOON, Api, Json, Refusal, path
from kubewright.operators.opensearch.kinds import OpenSearchCluster
from kubewright.operators.opensearch.record import Record
from kubewright.operators.opensearch.securityconfig import ADMIN, DASHBOARDS, LISTS
from kubewright.workloads import naming

COOKIE = "cookie"
BATCH = 10
"""Entries in one pass. Every node reloads for each, and the other stages must not wait long."""


async def passwords_of(cluster: OpenSearchCluster, ctx: kw.Context) -> dict[str, str]:
    users = {ADMIN: cluster.spec.security.password_rotation, DASHBOARDS: "", COOKIE: ""}
    return await workloads.passwords(ctx, naming.metadata(cluster, "passwords"), users)


async def keep_admin(cluster: OpenSearchCluster, ctx: kw.Context, api: Api) -> None:
    """Their roles are on the users themselves, so no mapping can take them away."""
    passwords = await passwords_of(cluster, ctx)
    if given := cluster.spec.security.admin_password:
        passwords[ADMIN] = await ctx.secret(given)
    for user, role in ((DASHBOARDS, "kibana_server"), (ADMIN, "all_access")):
        if not await api.signs_in(user, passwords[user]):
            body = {"password": passwords[user], "opendistro_security_roles": [role]}
            if refusal := await _put(api, path("internalusers", user), body | {"reserved": True}):
                raise kw.Failed("PasswordRefused", refusal)
    host, nodes = naming.host(cluster), await ctx.need(Secret, naming.name(cluster, "nodes"))
    values = workloads.login_values("https", host, names.HTTP, ADMIN, passwords[ADMIN])
    values |= {"uri": f"https://{host}:{names.HTTP}", "ca.crt": nodes.data["ca.crt"].decode()}
    metadata = naming.metadata(cluster, "admin")
    await ctx.apply(workloads.connection_secret(metadata, "opensearch", values))


async def apply_config(
    cluster: OpenSearchCluster, ctx: kw.Context, api: Api, record: Record
) -> None:
    spec = cluster.spec.security
    if not spec.config_map_name:
        return
    files = (await ctx.need(ConfigMap, spec.config_map_name)).data
    secret = spec.hashes_secret_name
    hashes = (await ctx.need(Secret, secret)).data if secret else {}
    wanted = securityconfig.entries(files, hashes)
    types = [type for file, type in LISTS.items() if file in files]
    live: Json = dict.fromkeys(securityconfig.SINGLES.values())
    for type in types:
        live |= {path(type, name): body for name, body in (await api.entries(type)).items()}

    def is_due(at: str) -> bool:
        if at in live and at in record.security:
            return record.security[at] != workloads.digest(wanted[at])
        return not _says(live.get(at), wanted[at])  # one that comes with the image is left to it

    due = list(filter(is_due, wanted))
    # Noted first, so that none is made unrecorded.
    record.security = record.security | {at: "" for at in due[:BATCH] if at not in live}
    await records.save(cluster, ctx, record)
    try:
        for at in due[:BATCH]:
            if refusal := await _put(api, at, wanted[at]):
                raise kw.Failed("InvalidSecurityConfig", f"{at}: {refusal}")
            record.security[at] = workloads.digest(wanted[at])
        ctx.require(len(due) <= BATCH, "Applying", f"{len(due) - BATCH} entries to go", SOON / 10)
        for at in sorted(record.security.keys() - wanted.keys(), reverse=True):
            if at.partition("/")[0] in types:
                await api.delete_entry(at)
                del record.security[at]
    finally:
        await records.save(cluster, ctx, record)


def _says(live: object, wanted: object) -> bool:
    """The plugin gives an entry back with all its defaults filled in."""
    if isinstance(live, dict) and isinstance(wanted, dict):
        rest = [value for key, value in live.items() if key not in (*wanted, "description")]
        return not any(rest) and all(_says(live.get(key), item) for key, item in wanted.items())
    if isinstance(live, list) and isinstance(wanted, list):
        return len(live) == len(wanted) and all(any(_says(a, b) for a in live) for b in wanted)
    return live == wanted


async def _put(api: Api, at: str, body: dict[str, object]) -> str:
    try:
        await api.put_entry(at, body)
    except Refusal as refusal:
        said, unparsed, _ = refusal.message.partition(" at [Source:")  # which comes as a 500
        if refusal.status not in (400, 403, 404) and not unparsed:
            raise
        return said.strip()
    return ""
