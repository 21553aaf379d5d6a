"""What the members say, as status and metrics; and whether they hold the data that they should."""

import kubewright as kw
from kubewright.operators.postgres import lineage as lineages
from kubewright.operators.postgres import settings
from kubewright.operators.postgres.kinds import MemberStatus, PostgresCluster
from kubewright.operators.postgres.lineage import Lineage
from kubewright.operators.postgres.patroni import SOON, State, Survey
from kubewright.operators.postgres.registry import ARCHIVING, AVAILABLE, LAG
from kubewright.operators.postgres.remote import Vitals
from kubewright.workloads import Member


def observe(
    cluster: PostgresCluster, ctx: kw.Context, members: list[Member], survey: Survey
) -> None:
    status, lags = cluster.status, survey.lags()
    status.primary, status.ready_instances = survey.primary, sum(m.ready for m in members)
    behind = max(lags.values(), default=0) // settings.MIB
    status.lag = kw.Quantity(f"{behind}Mi" if behind else "0")
    status.members = [_described(member.name, survey) for member in members]
    if survey.primary:
        status.version = "{}.{}".format(
            *divmod(survey.states[survey.primary].server_version, 10000)
        )
    serving = any(member.ready for member in members if member.name == survey.primary)
    troubles = "" if serving else "; ".join(m.trouble for m in members if not m.ready)
    ctx.condition("Available", serving, "HasPrimary" if serving else "NoPrimary", troubles)
    ctx.measure(AVAILABLE, serving)
    ctx.measure(LAG, lags)


def _described(name: str, survey: Survey) -> MemberStatus:
    state = survey.states.get(name, State(state="unreachable"))
    described = MemberStatus(name=name, state=state.replication_state or state.state)
    if name == survey.primary:
        described.role = "Primary"
    elif state.role == "replica":
        described.role = "SynchronousReplica" if name in survey.synchronous else "Replica"
    return described


async def identify(
    cluster: PostgresCluster,
    ctx: kw.Context,
    lineage: Lineage,
    members: list[Member],
    survey: Survey,
) -> None:
    """Record which data this is, before anyone can log in. Stop if it is other data, or none."""
    empty = [name for name, state in survey.states.items() if state.role == "uninitialized"]
    if empty and len(empty) == len(members) and not lineage.may_initdb:
        message = "no member's volume has any data; bring one back, or apply a PostgresRestore"
        ctx.requeue(5 * SOON)
        raise kw.Failed("DataLost", message)
    if not survey.primary:
        return
    state = survey.states[survey.primary]
    if lineage.system_identifier not in ("", found := state.database_system_identifier):
        expected = f"{survey.primary} has the database {found}, and not {lineage.system_identifier}"
        raise kw.Failed("OtherData", expected)
    if not lineage.image:
        pod = next(m.pod for m in members if m.pod and m.name == survey.primary)
        lineage.system_identifier, lineage.image = found, pod.spec.containers[0].image
        lineage.major_version = state.server_version // 10000
        await lineages.save(cluster, ctx, lineage)
        await ctx.apply(settings.files_for(cluster, lineage))


def watch_archiver(ctx: kw.Context, vitals: Vitals) -> None:
    ctx.measure(ARCHIVING, not vitals.unarchived)
    said = f"the WAL file {vitals.unarchived} cannot be archived; the primary's log says why"
    ctx.require(not vitals.unarchived, "ArchivingFails", said, 2 * SOON)
