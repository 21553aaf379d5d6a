"""The operator's own pods. They pass the `restricted` Pod Security level."""

from collections.abc import Iterator

from kubewright.manifests.options import METRICS_PORT, PROBE_PORT, WEBHOOK_PORT, Json, Options
from kubewright.runtime.operator import Operator
from kubewright.runtime.webhooks.registration import callers, secret_name

RESOURCES = {"requests": {"cpu": "20m", "memory": "96Mi"}, "limits": {"memory": "512Mi"}}


def workload(operator: Operator, options: Options) -> Iterator[Json]:
    name, namespace = options.name, options.namespace
    yield options.object(
        "apps/v1", "Deployment", name, namespace, spec=deployment(operator, options)
    )
    budget = {"maxUnavailable": 1, "selector": {"matchLabels": options.labels}}
    budget |= {"unhealthyPodEvictionPolicy": "AlwaysAllow"}
    yield options.object("policy/v1", "PodDisruptionBudget", name, namespace, spec=budget)


def deployment(operator: Operator, options: Options) -> Json:
    hooked, selector = bool(callers(operator)), {"matchLabels": options.labels}
    ports = {"probes": PROBE_PORT, "metrics": METRICS_PORT}
    ports |= {"webhook": WEBHOOK_PORT} if hooked else {}
    # Listing a kind can need our own conversion webhook, and only ready pods are called.
    readiness = "/readyz/webhooks" if hooked else "/readyz"
    container: Json = {
        "name": "operator",
        "image": options.image or f"{operator.name}:dev",
        "args": ["--leader-elect", *(f"--namespace={n}" for n in sorted(options.watch))],
        "ports": [{"name": name, "containerPort": port} for name, port in ports.items()],
        "startupProbe": _probe("/healthz", period=1, failures=120),
        "livenessProbe": _probe("/healthz", period=10, failures=6),
        "readinessProbe": _probe(readiness, period=2, failures=3),
        "resources": RESOURCES,
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
    if options.shards:
        container["args"].append(f"--shards={options.shards}")
    volumes = [{"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": "64Mi"}}]
    if hooked:  # keeps answering until the Service has dropped this pod
        container["lifecycle"] = {"preStop": {"sleep": {"seconds": 3}}}
    if hooked and options.cert_manager:
        container["args"].append("--webhook-cert-dir=/certs")
        container["volumeMounts"].append({"name": "certs", "mountPath": "/certs", "readOnly": True})
        volumes.append({"name": "certs", "secret": {"secretName": secret_name(operator)}})
    spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "labelSelector": selector}
    pod = {
        "serviceAccountName": options.name,
        "securityContext": {
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "terminationGracePeriodSeconds": 35,
        "topologySpreadConstraints": [spread | {"whenUnsatisfiable": "ScheduleAnyway"}],
        "containers": [container],
        "volumes": volumes,
    }
    template = {"metadata": {"labels": options.labels}, "spec": pod}
    return {"replicas": options.replicas, "selector": selector, "template": template}


def _probe(path: str, period: int, failures: int) -> Json:
    timing = {"periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures}
    return {"httpGet": {"path": path, "port": "probes"}, **timing}
