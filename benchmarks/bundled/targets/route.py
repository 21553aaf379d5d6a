"""The route operator, with its requests to the DNS servers counted."""

from bundled.targets.calls import count_calls
from kubewright.operators.route import operator
from kubewright.operators.route.nameserver import Nameserver

__all__ = ["operator"]

count_calls(Nameserver, "_send")
