"""PgBouncer. It asks the primary for each user's verifier, so it holds no password but its own."""

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core import v1 as core
from kubewright.operators.postgres import accounts, names, pods
from kubewright.operators.postgres.kinds import PostgresCluster
from kubewright.operators.postgres.names import FILES
from kubewright.operators.postgres.settings import ini
from kubewright.operators.postgres.surroundings import service
from kubewright.workloads import naming


async def keep(cluster: PostgresCluster, ctx: kw.Context, image: str) -> None:
    if not (wanted := cluster.spec.pooler):
        return
    password = (await accounts.passwords_of(cluster, ctx))[names.POOLER]
    options = {
        "listen_addr": "*",
        "listen_port": names.POSTGRES,
        "unix_socket_dir": "",
        "auth_type": "scram-sha-256",
        "auth_file": f"{FILES}/users.txt",
        "auth_user": names.POOLER,
        "auth_query": "SELECT * FROM _kw_pooler.look_up($1)",
        "pool_mode": wanted.mode,
        "default_pool_size": wanted.pool_size,
        "max_client_conn": wanted.max_clients,
        "ignore_startup_parameters": "extra_float_digits",
        "server_login_retry": 1,
        "log_connections": 0,
        "log_disconnections": 0,
        "client_tls_sslmode": "require",
        "client_tls_cert_file": f"{FILES}/server/tls.crt",
        "client_tls_key_file": f"{FILES}/server/tls.key",
        "server_tls_sslmode": "verify-ca",
        "server_tls_ca_file": f"{FILES}/server/ca.crt",
    }
    text = ini("databases", {"*": f"host={naming.host(cluster)}"}) + ini("pgbouncer", options)
    files = {"pgbouncer.ini": text, "users.txt": f'"{names.POOLER}" "{password}"\n'}
    metadata = naming.metadata(cluster, "pooler")
    await ctx.apply(core.Secret(metadata=metadata, string_data=files))
    main = pods.container(
        "pgbouncer", image, *pods.RELOADING, "pgbouncer", f"{FILES}/pgbouncer.ini"
    )
    main.resources = workloads.sized(wanted.resources, "20m", "32Mi")
    listening = core.TCPSocketAction(port=names.POSTGRES)
    main.readiness_probe = core.Probe(tcp_socket=listening, period_seconds=2)
    sources = pods.config(cluster, "reloading.sh"), pods.secret(metadata.name)
    pod = pods.template(cluster, "pooler", [main], *sources, pods.certificate(cluster, "server"))
    live = await ctx.apply(pods.deployment(cluster, pod, wanted.replicas))
    await ctx.apply(service(cluster, "pooler", "pooler", names.POSTGRES))
    await ctx.apply(workloads.budget(metadata.name, pod.metadata.labels))
    ctx.require(kw.is_ready(live), "RollingOut", f"Deployment {metadata.name} is not ready")
