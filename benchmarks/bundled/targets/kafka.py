"""The kafka operator, with its requests to the brokers counted."""

from bundled.targets.calls import count_calls
from kubewright.operators.kafka import operator
from kubewright.operators.kafka.client.session import Session

__all__ = ["operator"]

count_calls(Session, "send")
