"""What the members need around them: certificates, permissions and Services."""

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import Secret, Service, ServiceAccount, ServicePort
from kubewright.k8s.rbac.v1 import PolicyRule, Role, RoleBinding, RoleRef, Subject
from kubewright.operators.postgres import names
from kubewright.operators.postgres.kinds import MOST_INSTANCES, PostgresCluster
from kubewright.operators.postgres.settings import MEMBER
from kubewright.workloads import naming


async def secure(cluster: PostgresCluster, ctx: kw.Context) -> workloads.Certificate:
    """Keep both certificates, and return the one that the cluster's parts know each other by."""
    labels, tls = naming.labels(cluster), cluster.spec.tls
    authority = await workloads.authority(ctx, naming.name(cluster, "authority"), labels=labels)
    with ctx.stage("Certificate"):
        metadata = naming.metadata(cluster, "server-tls")
        if tls.secret_name:  # copied, so that a faulty one never reaches the pods
            own = workloads.Certificate.in_secret(await ctx.need(Secret, tls.secret_name))
            data = {"tls.crt": own.certificate, "tls.key": own.key, "ca.crt": own.authorities}
            await ctx.apply(Secret(metadata=metadata, type="kubernetes.io/tls", data=data))
        else:
            hosts = {h for part in ("", "replica", "pooler") for h in naming.aliases(cluster, part)}
            hosts |= {names.member_host(cluster, "*"), *tls.hosts}
            await authority.issue(metadata.name, "server", sorted(hosts), client=False)
    inner = [
        names.member_host(cluster, "*"),
        *(naming.host(cluster, p) for p in ("repository", "source")),
    ]
    return await authority.issue(naming.name(cluster, "member-tls"), MEMBER, inner)


def service(cluster: PostgresCluster, part: str, component: str, port: int) -> Service:
    made = Service(metadata=naming.metadata(cluster, part))
    made.spec.selector = naming.labels(cluster, component)
    made.spec.ports = [ServicePort(name="postgres" if port == names.POSTGRES else part, port=port)]
    if part in ("", "pooler"):
        made.spec.type = cluster.spec.service.type
        made.metadata.annotations = cluster.spec.service.annotations
    return made


def children(cluster: PostgresCluster) -> list[kw.Resource]:
    primary, replica, pods = (
        service(cluster, part, "member", names.POSTGRES) for part in ("", "replica", "pods")
    )
    primary.spec.selector[names.ROLE], replica.spec.selector[names.ROLE] = "primary", "replica"
    pods.spec.cluster_ip, pods.spec.publish_not_ready_addresses = "None", True
    budget = workloads.budget(cluster.metadata.name, naming.labels(cluster, "member"))
    return [*_permissions(cluster), primary, replica, pods, budget]


def _permissions(cluster: PostgresCluster) -> list[kw.Resource]:
    """A superuser can run programs as a member, so a member can change only its own cluster."""
    members = [naming.name(cluster, str(n)) for n in range(MOST_INSTANCES)]
    rules = [
        PolicyRule(resources=["configmaps", "pods"], verbs=["get", "list", "watch"]),
        PolicyRule(resources=["configmaps"], verbs=["create"]),
        PolicyRule(
            resources=["configmaps"], verbs=["patch"], resource_names=names.patroni_state(cluster)
        ),
        PolicyRule(resources=["pods"], verbs=["patch"], resource_names=members),
    ]
    for rule in rules:
        rule.api_groups = [""]
    metadata = naming.metadata(cluster, "member")
    role = RoleRef(api_group="rbac.authorization.k8s.io", kind="Role", name=metadata.name)
    account = Subject(kind="ServiceAccount", name=metadata.name)
    return [
        ServiceAccount(metadata=metadata),
        Role(metadata=metadata, rules=rules),
        RoleBinding(metadata=metadata, role_ref=role, subjects=[account]),
    ]
