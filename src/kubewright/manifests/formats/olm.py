"""A bundle for the Operator Lifecycle Manager, in the registry+v1 format."""

import json
from collections.abc import Iterator
from dataclasses import replace

from kubewright.manifests import rbac, webhooks
from kubewright.manifests.crd import crds
from kubewright.manifests.formats import GENERATED, Release, document
from kubewright.manifests.options import WEBHOOK_PORT, Json, Options
from kubewright.manifests.workload import deployment
from kubewright.runtime.operator import Operator
from kubewright.runtime.webhooks.registration import CONVERT, callers

_CERTIFICATES = "/tmp/k8s-webhook-server/serving-certs"
"""Where OLM mounts the certificate that it manages."""
_MADE_BY_OLM = (
    "secrets",
    "services",
    "serviceaccounts",
    "deployments.apps",
    "customresourcedefinitions.apiextensions.k8s.io",
    "roles.rbac.authorization.k8s.io",
    "rolebindings.rbac.authorization.k8s.io",
    "clusterroles.rbac.authorization.k8s.io",
    "clusterrolebindings.rbac.authorization.k8s.io",
)
"""OLM writes these to start an operator, its certificate among them, and labels them as its own."""
_STATUS = {"conditions": ["urn:alm:descriptor:io.kubernetes.conditions"]}


def csv_path(operator: Operator) -> str:
    return f"manifests/{operator.name}.clusterserviceversion.yaml"


def files(operator: Operator, options: Options, release: Release) -> dict[str, str]:
    options = replace(options, watch=(), cert_manager=False)
    definitions = crds(operator, options)
    for crd in definitions:
        crd["spec"].pop("conversion", None)  # OLM writes its own
    about = {"mediatype": "registry+v1", "manifests": "manifests/", "metadata": "metadata/"}
    about |= {"package": operator.name, "channels": release.channel}
    about |= {"channel.default": release.channel}
    labels = {f"operators.operatorframework.io.bundle.{key}.v1": v for key, v in about.items()}
    image = [f"# {GENERATED}", "FROM scratch", *(f"LABEL {k}={v}" for k, v in labels.items())]
    image += ["COPY manifests /manifests/", "COPY metadata /metadata/", ""]
    return {
        csv_path(operator): document(_csv(operator, options, release, definitions)),
        **{f"manifests/{crd['metadata']['name']}.yaml": document(crd) for crd in definitions},
        "metadata/annotations.yaml": document({"annotations": labels}),
        "bundle.Dockerfile": "\n".join(image),
    }


def _csv(operator: Operator, options: Options, release: Release, definitions: list[Json]) -> Json:
    spec = deployment(operator, options)
    [container] = spec["template"]["spec"]["containers"]
    source = {"fieldRef": {"fieldPath": "metadata.annotations['olm.targetNamespaces']"}}
    container["env"] = [{"name": "WATCH_NAMESPACES", "valueFrom": source}]
    container["args"].append("--namespace=$(WATCH_NAMESPACES)")
    container["args"] += [f"--webhook-cert-dir={_CERTIFICATES}"] if callers(operator) else []
    # OLM grants `permissions` in each target namespace, or cluster-wide if all are targets.
    cluster, watched, own = rbac.rules(
        operator, replace(options, watch=("any",), cert_manager=True)
    )
    grants = {"clusterPermissions": cluster, "permissions": watched + own}
    install = {
        k: [{"serviceAccountName": options.name, "rules": r}] for k, r in grants.items() if r
    }
    narrow = not operator.conversions  # a CRD's conversion can have only one operator behind it
    modes = dict.fromkeys(("OwnNamespace", "SingleNamespace", "MultiNamespace"), narrow)
    owned = {crd["spec"]["names"]["kind"] for crd in definitions}
    notes = {
        "alm-examples": json.dumps([s for s in release.samples if s["kind"] in owned], indent=2),
        "capabilities": "Seamless Upgrades" if release.replaces else "Basic Install",
        "containerImage": container["image"],
        "description": release.description,
    }
    notes |= {"olm.skipRange": release.skip_range} if release.skip_range else {}
    body: Json = {"displayName": operator.name, "description": release.description}
    body |= {"version": release.version, "minKubeVersion": "1.30.0"}
    body |= {"replaces": f"{operator.name}.v{release.replaces}"} if release.replaces else {}
    body |= {
        "installModes": [
            {"type": t, "supported": s} for t, s in (modes | {"AllNamespaces": True}).items()
        ],
        "customresourcedefinitions": {"owned": [o for crd in definitions for o in _owned(crd)]},
        "install": {
            "strategy": "deployment",
            "spec": install | {"deployments": [{"name": options.name, "spec": spec}]},
        },
        "relatedImages": [{"name": "operator", "image": container["image"]}],
    }
    body |= {"webhookdefinitions": list(_webhooks(operator, options))} if callers(operator) else {}
    head = {"apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion"}
    metadata = {"name": f"{operator.name}.v{release.version}", "annotations": notes}
    return {**head, "metadata": metadata, "spec": body}


def _owned(crd: Json) -> Iterator[Json]:
    kind = crd["spec"]["names"]["kind"]
    for version in crd["spec"]["versions"]:
        schema = version["schema"]["openAPIV3Schema"]
        entry = {"name": crd["metadata"]["name"], "version": version["name"], "kind": kind}
        entry |= {"displayName": kind, "description": schema.get("description", kind)}
        for part in ("spec", "status"):
            entry[f"{part}Descriptors"] = [
                {"path": name, "displayName": name, "description": field.get("description", name)}
                | ({"x-descriptors": _STATUS[name]} if part == "status" and name in _STATUS else {})
                for name, field in schema["properties"].get(part, {}).get("properties", {}).items()
            ]
        yield entry


def _webhooks(operator: Operator, options: Options) -> Iterator[Json]:
    served = {"deploymentName": options.name, "containerPort": 443, "targetPort": WEBHOOK_PORT}
    served |= {"admissionReviewVersions": ["v1"], "sideEffects": "None"}
    for hook in sorted(operator.webhooks, key=lambda hook: hook.path):
        entry = webhooks.entry(hook, options)
        if hook.kind.__api__.external:  # OLM sets the namespaces, so our own pods go by label
            spared = {
                "key": "app.kubernetes.io/name",
                "operator": "NotIn",
                "values": [options.name],
            }
            selector = entry.setdefault("objectSelector", {"matchExpressions": []})
            selector["matchExpressions"].append(spared)
            if hook.kind.__api__.name in _MADE_BY_OLM:
                managed = {"key": "olm.managed", "operator": "NotIn", "values": ["true"]}
                selector["matchExpressions"].append(managed)
        kind = "Mutating" if hook.action == "mutate" else "Validating"
        head = {"type": f"{kind}AdmissionWebhook", "generateName": entry["name"]}
        kept = "rules", "failurePolicy", "timeoutSeconds", "objectSelector"
        yield head | served | {"webhookPath": hook.path} | {k: entry[k] for k in kept if k in entry}
    if converted := sorted({conversion.hub.__api__.name for conversion in operator.conversions}):
        head = {
            "type": "ConversionWebhook",
            "generateName": f"convert.{operator.name}.kubewright.dev",
        }
        yield head | served | {"webhookPath": CONVERT, "conversionCRDs": converted}
