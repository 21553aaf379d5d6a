"""Parts for operators that run servers: pods, certificates, volumes and careful rollouts."""

from kubewright.workloads.certificates import Authority, Certificate, authority
from kubewright.workloads.jobs import run_job
from kubewright.workloads.members import Member, apply_members, members_of, roll
from kubewright.workloads.pods import Placement, budget, digest, from_secret, restricted, trouble
from kubewright.workloads.records import passwords, read_record, write_record
from kubewright.workloads.volumes import Storage, grow

__all__ = [
    "Authority",
    "Certificate",
    "Member",
    "Placement",
    "Storage",
    "apply_members",
    "authority",
    "budget",
    "digest",
    "from_secret",
    "grow",
    "members_of",
    "passwords",
    "read_record",
    "restricted",
    "roll",
    "run_job",
    "trouble",
    "write_record",
]
