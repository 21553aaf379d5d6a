import kubewright as kw

HEALTH = kw.Gauge("opensearch_cluster_health", "0 green, 1 yellow, 2 red, 3 unknown.")
LAST_SNAPSHOT = kw.Gauge(
    "opensearch_cluster_last_snapshot_timestamp_seconds", "Of scheduled ones.", by="repository"
)

operator = kw.Operator(
    "opensearch",
    alerts=[
        kw.Alert(
            "OpenSearchUnavailable",
            f"{HEALTH.name}{{JOB}} >= 2",
            "A cluster is red, or has no manager.",
        )
    ],
)
