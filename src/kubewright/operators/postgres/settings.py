"""What Patroni and PostgreSQL are told."""

import json
import re
from importlib.resources import files
from typing import Any

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap
from kubewright.operators.postgres import names
from kubewright.operators.postgres.kinds import PostgresCluster
from kubewright.operators.postgres.lineage import Lineage
from kubewright.operators.postgres.names import DATA, FILES, SOCKETS
from kubewright.workloads import naming

Json = dict[str, Any]

MIB = 1 << 20
MEMBER = "member"
"""The subject of the certificate that a cluster's own pods, and the operator, present."""
PGBACKREST = {
    "log-level-file": "off",
    "tls-server-address": "*",
    "tls-server-ca-file": f"{FILES}/member/ca.crt",
    "tls-server-cert-file": f"{FILES}/member/tls.crt",
    "tls-server-key-file": f"{FILES}/member/tls.key",
    "tls-server-auth": f"{MEMBER}=*",
    "compress-type": "zst",
    "compress-level": "3",
}

_RESERVED = re.compile(
    r"listen_addresses|port|cluster_name|data_directory|(config|hba|ident|external_pid)_file"
    r"|include.*|unix_socket_.*|ssl|ssl_(ca|cert|key)_file|archive_(mode|command|library)"
    r"|hot_standby|wal_log_hints|fsync|full_page_writes|synchronous_standby_names"
    r"|primary_(conninfo|slot_name)|restore_command|recovery_(target.*|min_apply_delay)"
)
# Patroni ignores anything less, and says so only in its log.
_LEAST = {
    "max_connections": 25,
    "max_locks_per_transaction": 32,
    "max_replication_slots": 4,
    "max_wal_senders": 3,
    "max_worker_processes": 2,
}


def parameters(cluster: PostgresCluster) -> dict[str, str]:
    """The user's, as text. It raises `kw.Failed` for one that is not theirs to set."""
    found = {}
    for given, value in cluster.spec.parameters.items():
        name = given.lower()
        text = ("off", "on")[value] if isinstance(value, bool) else str(value)
        problem = ""
        if not re.fullmatch(r"[a-z_]\w*(\.[a-z_]\w*)*", name, re.ASCII):
            problem = "is not a parameter's name"
        elif _RESERVED.fullmatch(name):
            problem = "is set by the operator"
        elif not isinstance(value, str | int | float) or not text.isprintable():
            problem = "must be a number, a boolean or one line of text"
        elif name in _LEAST and not (text.isdecimal() and int(text) >= _LEAST[name]):
            problem = f"must be a whole number, and at least {_LEAST[name]}"
        elif name == "wal_level" and text not in ("replica", "logical"):
            problem = "must be replica or logical"
        elif name == "synchronous_commit" and cluster.spec.replication != "Asynchronous":
            problem = "" if text in ("on", "remote_apply") else "needs replication: Asynchronous"
        if problem:
            raise kw.Failed("InvalidParameter", f"{given[:100]!r} {problem}")
        found[name] = text
    return found


def dynamic(
    cluster: PostgresCluster, lineage: Lineage, theirs: dict[str, str], hba: list[str]
) -> Json:
    """What Patroni keeps in Kubernetes for all members, with the user's parameters and rules."""
    spec, pending = cluster.spec, cluster.status.switchover
    defaults = {
        "archive_timeout": "60s",
        "max_replication_slots": "20",
        "max_wal_senders": "20",
        "max_slot_wal_keep_size": f"{max(int(spec.storage.size) // 4 // MIB, 1)}MB",
        "max_wal_size": f"{min(max(int(spec.storage.size) // 4 // MIB, 128), 1024)}MB",
        "password_encryption": "scram-sha-256",
        "wal_level": "replica",
    }
    if memory := spec.resources.limits.get("memory"):
        defaults["shared_buffers"] = f"{max(int(memory) // 4 // MIB, 1)}MB"
    # A connection to a repository's pod that has just gone would hold up archiving for a minute.
    push = f"pgbackrest --stanza={lineage.stanza} --pg1-path={DATA} --io-timeout=15 archive-push %p"
    # There is no restore_command, so that a failover never waits for the repository.
    fixed = {
        "archive_mode": "on",
        "archive_command": push,
        "ssl": "on",
        "ssl_ca_file": f"{FILES}/member/ca.crt",
        "ssl_cert_file": f"{FILES}/server/tls.crt",
        "ssl_key_file": f"{FILES}/server/tls.key",
    }
    own = f"{names.REPLICATOR},{names.REWINDER}"
    # Only a synchronous replica can take over, so for a named one all are made so.
    named = spec.switchover and spec.switchover.to and pending and pending.leaving
    return {
        "ttl": spec.failover_seconds,
        "loop_wait": spec.failover_seconds // 6,
        "retry_timeout": spec.failover_seconds // 3,
        "failsafe_mode": True,
        "maximum_lag_on_failover": MIB,
        "synchronous_mode": spec.replication != "Asynchronous",
        "synchronous_mode_strict": spec.replication == "Strict",
        "synchronous_node_count": max(spec.instances - 1, 1) if named else 1,
        "postgresql": {
            "use_pg_rewind": True,
            "remove_data_directory_on_rewind_failure": True,
            "parameters": defaults | theirs | fixed,
            "pg_ident": [f"members {MEMBER} {role}" for role in own.split(",")],
            "pg_hba": [
                f"local all postgres,{names.MONITOR} trust",
                f"local replication {names.REPLICATOR} trust",
                f"hostssl replication,postgres {own} all cert map=members",
                f"host all postgres,{own},{names.MONITOR} all reject",
                *hba,
                "hostssl all all all scram-sha-256",
            ],
        },
    }


def _patroni(cluster: PostgresCluster) -> Json:
    cert, key, ca = (f"{FILES}/member/{file}" for file in ("tls.crt", "tls.key", "ca.crt"))
    login = {"sslcert": cert, "sslkey": key, "sslmode": "verify-ca"}
    login["sslrootcert"] = f"{FILES}/server/ca.crt"
    return {
        "scope": naming.name(cluster, "patroni"),
        "kubernetes": {
            "namespace": cluster.metadata.namespace,
            "labels": naming.labels(cluster, "member"),
            "scope_label": names.SCOPE,
            "role_label": names.ROLE,
        },
        # With "optional", every request that changes something needs a member's certificate.
        "restapi": {"listen": f"*:{names.PATRONI}", "verify_client": "optional"}
        | {"certfile": cert, "keyfile": key, "cafile": ca},
        "ctl": {"certfile": cert, "keyfile": key, "cacert": ca, "insecure": True},
        "watchdog": {"mode": "off"},
        "postgresql": {
            "listen": f"*:{names.POSTGRES}",
            "data_dir": DATA,
            "pgpass": "/tmp/pgpass",
            "use_unix_socket": True,
            "use_unix_socket_repl": True,
            "parameters": {"unix_socket_directories": SOCKETS},
            "create_replica_methods": ["copy"],
            "copy": {"command": f"python3 {FILES}/member.py copy"},
            "authentication": {
                "superuser": {"username": "postgres"},
                "replication": {"username": names.REPLICATOR, **login},
                "rewind": {"username": names.REWINDER, **login},
            },
        },
    }


def ini(section: str, options: dict[str, Any]) -> str:
    return "".join([f"[{section}]\n", *(f"{key}={value}\n" for key, value in options.items())])


def files_for(cluster: PostgresCluster, lineage: Lineage) -> ConfigMap:
    try:
        initial = dynamic(cluster, lineage, parameters(cluster), [])
    except kw.Failed:  # which the Parameters condition reports
        initial = dynamic(cluster, lineage, {}, [])
    patroni = _patroni(cluster)
    if lineage.may_initdb:  # without this section, a member with no data waits for a primary
        patroni["bootstrap"] = {"dcs": initial, "initdb": ["data-checksums", {"encoding": "UTF8"}]}
    client = {
        "repo1-host": naming.host(cluster, "repository"),
        "repo1-host-type": "tls",
        "repo1-host-ca-file": f"{FILES}/member/ca.crt",
        "repo1-host-cert-file": f"{FILES}/member/tls.crt",
        "repo1-host-key-file": f"{FILES}/member/tls.key",
    }
    if limit := cluster.spec.backups.drop_wal_above:
        client["archive-push-queue-max"] = str(max(int(limit), 0))
    scripts = files("kubewright.operators.postgres.agent")
    data = {
        "patroni.yaml": json.dumps(patroni, indent=1),
        "initial.json": json.dumps(initial),
        "pgbackrest.conf": ini("global", PGBACKREST | client),
        **{name: (scripts / name).read_text() for name in ("member.py", "reloading.sh")},
    }
    return ConfigMap(metadata=naming.metadata(cluster, "files"), data=data)
