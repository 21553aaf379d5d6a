"""The `opensearch` operator object, with its Prometheus metrics and alerts."""

import kubewright as kw

HEALTH_VALUES = {"green": 0, "yellow": 1, "red": 2, "unknown": 3}
HEALTH = kw.Gauge(
    "opensearch_cluster_health", "The cluster's health: 0 is green, 1 yellow, 2 red and 3 unknown."
)
LAST_SNAPSHOT_AT = kw.Gauge(
    "opensearch_cluster_last_snapshot_timestamp_seconds",
    "The time at which the last scheduled snapshot ended.",
    by="repository",
)

operator = kw.Operator(
    "opensearch",
    alerts=[
        kw.Alert(
            "OpenSearchUnavailable",
            # kubewright replaces JOB with a label matcher for this operator's metrics.
            f"{HEALTH.name}{{JOB}} >= 2",
            "A cluster is red, or has no manager.",
        )
    ],
)
