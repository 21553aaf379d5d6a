"""Users and roles, entry by entry. So the plugin checks each, and those made elsewhere stay."""

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import ConfigMap, Secret
from kubewright.operators.opensearch import names, securityconfig
from kubewright.operators.opensearch import record as records
from kubewright.operators.opensearch.api import Api, Refusal, path
from kubewright.operators.opensearch.kinds import OpenSearchCluster
from kubewright.operators.opensearch.record import Record
from kubewright.operators.opensearch.securityconfig import ADMIN, DASHBOARDS, LISTS

COOKIE = "cookie"


async def passwords_of(cluster: OpenSearchCluster, ctx: kw.Context) -> dict[str, str]:
    users = {ADMIN: cluster.spec.security.password_rotation, DASHBOARDS: "", COOKIE: ""}
    return await workloads.passwords(ctx, names.metadata(cluster, "passwords"), users)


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
    host, nodes = names.host(cluster), await ctx.need(Secret, names.name(cluster, "nodes"))
    values = {"type": "opensearch", "provider": "kubewright", "host": host, "port": str(names.HTTP)}
    values |= {
        "uri": f"https://{host}:{names.HTTP}",
        "username": ADMIN,
        "password": passwords[ADMIN],
    }
    await ctx.apply(
        Secret(
            metadata=names.metadata(cluster, "admin"),
            type="servicebinding.io/opensearch",
            data={"ca.crt": nodes.data["ca.crt"]},
            string_data=values,
        )
    )


async def apply_config(
    cluster: OpenSearchCluster, ctx: kw.Context, api: Api, record: Record
) -> None:
    spec = cluster.spec.security
    if not spec.config_map:
        return
    files = (await ctx.need(ConfigMap, spec.config_map)).data
    hashes = (await ctx.need(Secret, spec.hashes)).data if spec.hashes else {}
    wanted = securityconfig.entries(files, hashes)
    types = [type for file, type in LISTS.items() if file in files]
    present = {path(type, name) for type in types for name in await api.entries(type)}
    present |= set(securityconfig.SINGLES.values())
    due = [
        at
        for at, body in wanted.items()
        if at not in present or record.security.get(at) != workloads.digest(body)
    ]
    record.security = record.security | dict.fromkeys(due, "")  # so that none is made unrecorded
    await records.save(cluster, ctx, record)
    try:
        for at in due:
            if refusal := await _put(api, at, wanted[at]):
                raise kw.Failed("InvalidSecurityConfig", f"{at}: {refusal}")
            record.security[at] = workloads.digest(wanted[at])
        for at in sorted(record.security.keys() - wanted.keys(), reverse=True):
            if at.partition("/")[0] in types:
                await api.delete_entry(at)
                del record.security[at]
    finally:
        await records.save(cluster, ctx, record)


async def _put(api: Api, at: str, body: dict[str, object]) -> str:
    try:
        await api.put_entry(at, body)
    except Refusal as refusal:
        said, unparsed, _ = refusal.message.partition(" at [Source:")  # which comes as a 500
        if refusal.status not in (400, 403, 404) and not unparsed:
            raise
        return said.strip()
    return ""
