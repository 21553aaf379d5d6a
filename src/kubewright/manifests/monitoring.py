"""Scraping, alerts and a dashboard, for the Prometheus operator and Grafana."""

import json
from collections.abc import Iterator, Sequence

from kubewright.manifests.options import METRICS_PORT, Json, Options
from kubewright.runtime.base.measures import Alert

_MONITORING = "monitoring.coreos.com/v1"
_PASSES = "controller_runtime_reconcile"
_HOOKS = "controller_runtime_webhook"

# A name, an expression in which JOB stands for the job's matcher, for how long, and a summary.
_ALERTS = (
    ("OperatorDown", "absent(up{JOB} == 1)", "5m", "No copy of the operator can be scraped."),
    (
        "OperatorNotReady",
        "kubewright_ready{JOB} == 0",
        "10m",
        "The operator cannot watch the cluster. Its /readyz and its log say why.",
    ),
    (
        "OperatorHasNoLeader",
        "max(leader_election_master_status{JOB}) == 0",
        "5m",
        "No copy holds the Lease, so nothing is reconciled.",
    ),
    (
        "ReconcileErrors",
        f"sum by (controller) (rate({_PASSES}_errors_total{{JOB}}[20m]))"
        " > sum by (controller) "
        "(rate(controller_runtime_terminal_reconcile_errors_total{JOB}[20m]))",
        "30m",
        "Passes keep failing. The Ready condition of the objects says why.",
    ),
    (
        "ReconcileStuck",
        "workqueue_longest_running_processor_seconds{JOB} > 900",
        "5m",
        "A pass has outlived its timeout; a thread is probably blocked.",
    ),
    (
        "QueueBacklog",
        "min_over_time(workqueue_depth{JOB}[15m]) > 0",
        "15m",
        "Objects arrive faster than they are reconciled. Raise concurrency=.",
    ),
    (
        "ObjectsStalled",
        'max by (controller) (kubewright_objects{JOB,condition="Stalled",status="True"}) > 0',
        "30m",
        "Some objects cannot work until their spec is changed.",
    ),
    (
        "EventLoopBlocked",
        "increase(kubewright_loop_stalls_total{JOB}[15m]) > 3",
        "0m",
        "Code keeps blocking the event loop. The log has its stack.",
    ),
)


def _rate(metric: str, by: str) -> tuple[str, str]:
    return f"sum by ({by}) (rate({metric}{{JOB}}[5m]))", by


def _p99(metric: str, by: str) -> tuple[str, str]:
    return f"histogram_quantile(0.99, {_rate(f'{metric}_bucket', f'le, {by}')[0]})", by


def _most(metric: str, by: str) -> tuple[str, str]:
    return f"max by ({by}) ({metric}{{JOB}})", by


def _whole(metric: str, by: str) -> tuple[str, str]:
    """Shards each count a part, and standbys each count all."""
    parts = f"sum by ({by}) ({metric}{{JOB}} and on (instance) kubewright_shard_slots{{JOB}})"
    return f"{parts} or {_most(metric, by)[0]}", by


_PANELS = (
    (
        "Objects by condition",
        "short",
        _whole("kubewright_objects", "controller, condition, status"),
    ),
    ("Ready", "short", _most("kubewright_ready", "instance")),
    ("Leader", "short", _most("leader_election_master_status", "instance")),
    ("Passes", "ops", _rate(f"{_PASSES}_total", "controller, result")),
    ("Time a pass, p99", "s", _p99(f"{_PASSES}_time_seconds", "controller")),
    ("Passes under way", "short", _most("controller_runtime_active_workers", "controller")),
    ("Queue depth", "short", _most("workqueue_depth", "controller")),
    ("Time in the queue, p99", "s", _p99("workqueue_queue_duration_seconds", "controller")),
    ("API requests", "reqps", _rate("rest_client_requests_total", "method, code")),
    ("Webhook requests", "reqps", _rate(f"{_HOOKS}_requests_total", "webhook, code")),
    ("Webhook latency, p99", "s", _p99(f"{_HOOKS}_latency_seconds", "webhook")),
    ("Event loop stalls", "ops", _rate("kubewright_loop_stalls_total", "instance")),
    ("CPU", "percentunit", _rate("process_cpu_seconds_total", "instance")),
    ("Memory", "bytes", _most("process_resident_memory_bytes", "instance")),
)


def alert_rules(options: Options, more: Sequence[Alert] = ()) -> Json:
    """A Prometheus rule file, for the job `<name>-metrics`."""
    own = [(a.name, a.expression, f"{a.after.total_seconds():.0f}s", a.summary) for a in more]
    rules = [
        {
            "alert": name,
            "expr": expression.replace("JOB", f'job="{options.name}-metrics"'),
            "for": duration,
            "labels": {"severity": "warning", "operator": options.name},
            "annotations": {"summary": summary},
        }
        for name, expression, duration, summary in (*_ALERTS, *own)
    ]
    return {"groups": [{"name": options.name, "rules": rules}]}


def dashboard(options: Options) -> Json:
    source = {"type": "prometheus", "uid": "${datasource}"}
    panels = [
        {
            "id": place + 1,
            "type": "timeseries",
            "title": title,
            "datasource": source,
            "gridPos": {"x": place % 3 * 8, "y": place // 3 * 8, "w": 8, "h": 8},
            "fieldConfig": {"defaults": {"unit": unit}, "overrides": []},
            "targets": [
                {
                    "refId": "A",
                    "expr": query.replace("JOB", f'job="{options.name}-metrics"'),
                    "legendFormat": " ".join(f"{{{{{label}}}}}" for label in by.split(", ")),
                }
            ],
        }
        for place, (title, unit, (query, by)) in enumerate(_PANELS)
    ]
    return {
        "title": f"{options.name} operator",
        "uid": f"kw-{options.name}"[:40],
        "schemaVersion": 39,
        "time": {"from": "now-3h", "to": "now"},
        "refresh": "30s",
        "templating": {
            "list": [{"name": "datasource", "type": "datasource", "query": "prometheus"}]
        },
        "panels": panels,
    }


def monitoring(options: Options, alerts: Sequence[Alert]) -> Iterator[Json]:
    name, namespace = options.name, options.namespace
    port = {"name": "metrics", "port": METRICS_PORT, "targetPort": "metrics"}
    # A copy that is not ready is the one whose metrics matter most.
    spec: Json = {"clusterIP": "None", "publishNotReadyAddresses": True, "ports": [port]}
    yield options.object(
        "v1", "Service", f"{name}-metrics", namespace, spec=spec | {"selector": options.labels}
    )
    spec = {"selector": {"matchLabels": options.labels}, "endpoints": [{"port": "metrics"}]}
    yield options.object(_MONITORING, "ServiceMonitor", name, namespace, spec=spec)
    yield options.object(
        _MONITORING, "PrometheusRule", name, namespace, spec=alert_rules(options, alerts)
    )
    data = {f"{name}.json": json.dumps(dashboard(options), indent=1)}
    board = options.object("v1", "ConfigMap", f"{name}-dashboard", namespace, data=data)
    board["metadata"]["labels"] |= {"grafana_dashboard": "1"}
    yield board
