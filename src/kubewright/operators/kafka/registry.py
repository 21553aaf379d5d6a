"""The operator object, on which the other modules register their reconcilers, and its metrics."""

import kubewright as kw

LAG = kw.Gauge("kafka_consumer_group_lag", "Records that the group has yet to commit.", by="topic")
MEMBERS = kw.Gauge("kafka_consumer_group_members", "Consumers in the group.")

operator = kw.Operator("kafka")
