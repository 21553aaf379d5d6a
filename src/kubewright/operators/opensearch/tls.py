"""The nodes' certificate. They are given a new one only once all of them trust it."""

import re

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import Pod, Secret
from kubewright.operators.opensearch import names
from kubewright.operators.opensearch.kinds import OpenSearchCluster
from kubewright.workloads import naming

ADMIN = "kubewright-admin"
"""The operator's own subject. Over HTTP only our authority is trusted, so none can pose as it."""
SUBJECTS = "subjects"
ATTRIBUTES = {"CN", "O", "OU", "L", "ST", "C", "DC"}
"""Java spells any other in its own way, and nodes compare subjects as text."""


def hosts_of(cluster: OpenSearchCluster, part: str = "") -> list[str]:
    return sorted({*naming.aliases(cluster, part), *cluster.spec.tls.hosts})


async def secure(cluster: OpenSearchCluster, ctx: kw.Context, pods: list[Pod]) -> None:
    """Keep the Secret NAME-nodes. Each change of it restarts the nodes, so it moves in steps."""
    spec, labels = cluster.spec, naming.labels(cluster)
    authority = await workloads.authority(ctx, naming.name(cluster, "authority"), labels=labels)
    admin = await authority.issue(naming.name(cluster, "operator-tls"), ADMIN)
    if spec.dashboards:
        name, hosts = naming.name(cluster, "dashboards-tls"), hosts_of(cluster, "dashboards")
        await authority.issue(name, "dashboards", hosts, client=False)
    if spec.tls.secret_name:
        wanted = workloads.Certificate.in_secret(await ctx.need(Secret, spec.tls.secret_name))
        _check(cluster, wanted)
    else:
        wanted = await authority.issue(naming.name(cluster, "node-tls"), "node", hosts_of(cluster))
    identity = {"tls.crt": wanted.certificate, "tls.key": wanted.pkcs8}
    trust = {"ca.crt": _pems(wanted.authorities), SUBJECTS: {f"{wanted.subject}\n".encode()}}
    old = await ctx.get(Secret, naming.name(cluster, "nodes"))
    if old and pods:
        had = {
            "ca.crt": _pems(old.data["ca.crt"]),
            SUBJECTS: {*old.data[SUBJECTS].splitlines(True)},
        }
        loaded = all(
            p.metadata.annotations.get(names.TLS) == workloads.digest(old.data) for p in pods
        )
        if not (loaded and old.data["tls.crt"] == wanted.certificate):
            trust = {key: trust[key] | had[key] for key in trust}
        if not (loaded and trust == had):
            identity = {key: old.data[key] for key in identity}
    data = identity | {key: b"".join(sorted(items)) for key, items in trust.items()}
    data["operator-ca.crt"] = admin.authorities
    await ctx.apply(Secret(metadata=naming.metadata(cluster, "nodes"), data=data))


def _pems(bundle: bytes) -> set[bytes]:
    found = re.findall(rb"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----", bundle)
    return {pem.replace(b"\r", b"") + b"\n" for pem in found}


def _check(cluster: OpenSearchCluster, supplied: workloads.Certificate) -> None:
    host, problem = naming.host(cluster), ""
    if not supplied.hosts & {host, f"*.{host.partition('.')[2]}"}:
        problem = f"is not for {host}"
    elif not supplied.serves_both_ends:
        problem = "must be for both clients and servers, since nodes call each other"
    elif not supplied.subject or re.search(r"[*?]|\$\{", supplied.subject):
        problem = "needs a subject with no wildcard, since nodes are known by it"
    elif set(re.findall(r"(?:^|(?<!\\)[,+])([\w.]+)=", supplied.subject)) - ATTRIBUTES:
        problem = f"may have only {', '.join(sorted(ATTRIBUTES))} in its subject"
    if problem:
        raise kw.Failed("InvalidCertificate", f"the one in Secret {supplied.name} {problem}")
