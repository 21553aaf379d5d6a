"""An operator for topics, consumer groups and users, on any Kafka cluster."""

from kubewright.operators.kafka import connections, groups, topics, users  # noqa: F401
from kubewright.operators.kafka.group_kinds import KafkaConsumerGroup
from kubewright.operators.kafka.kinds import KafkaConnection, KafkaTopic, KafkaUser
from kubewright.operators.kafka.registry import operator

__all__ = [
    "KafkaConnection",
    "KafkaConsumerGroup",
    "KafkaTopic",
    "KafkaUser",
    "operator",
]
