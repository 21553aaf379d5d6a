"""Tools for testing operators: a local cluster, a fault relay, stand-ins and `verify`."""

from kubewright.testing.cluster import LocalCluster
from kubewright.testing.offline import PassResult, one_pass
from kubewright.testing.relay import Relay
from kubewright.testing.runner import Running, eventually, running
from kubewright.testing.stand_in import StandIn
from kubewright.testing.verification import verify

__all__ = [
    "LocalCluster",
    "PassResult",
    "Relay",
    "Running",
    "StandIn",
    "eventually",
    "one_pass",
    "running",
    "verify",
]
