"""CustomResourceDefinitions."""

from kubewright.manifests import webhooks
from kubewright.manifests.options import Json, Options
from kubewright.model.base import hints
from kubewright.model.resource import Resource
from kubewright.model.schema import columns, scale_paths, schema_of
from kubewright.model.status import Status
from kubewright.runtime.operator import Operator
from kubewright.runtime.webhooks.registration import CONVERT

_READY = '.status.conditions[?(@.type=="Ready")]'


def crds(operator: Operator, options: Options) -> list[Json]:
    reconciled = {reconciler.api.name for reconciler in operator.reconcilers}
    return [_crd(v, v[0].__api__.name in reconciled, options) for v in operator.crds()]


def _crd(versions: list[type[Resource]], reconciled: bool, options: Options) -> Json:
    api = versions[0].__api__
    names: Json = {"kind": api.kind, "listKind": f"{api.kind}List"}
    names |= {"plural": api.plural, "singular": api.kind.lower()}
    names |= {"shortNames": list(api.short_names)} if api.short_names else {}
    names |= {"categories": list(api.categories)} if api.categories else {}
    spec: Json = {
        "group": api.group,
        "names": names,
        "scope": "Namespaced" if api.namespaced else "Cluster",
        "versions": [_version(cls, cls is versions[0], reconciled, options) for cls in versions],
    }
    crd: Json = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    crd |= {"metadata": {"name": api.name}, "spec": spec}
    stored, *others = (v["schema"]["openAPIV3Schema"]["properties"] for v in spec["versions"])
    for cls, properties in zip(versions[1:], others, strict=True):
        if hints(cls)["status"] is Status:  # or a write through it would prune the stored status
            properties["status"] = stored["status"]
    if len(versions) > 1:
        hook = {
            "conversionReviewVersions": ["v1"],
            "clientConfig": webhooks.address(options, CONVERT),
        }
        spec["conversion"] = {"strategy": "Webhook", "webhook": hook}
        crd["metadata"] |= webhooks.injection(options)
    return crd


def _version(cls: type[Resource], stored: bool, reconciled: bool, options: Options) -> Json:
    schema, scale = schema_of(cls, descriptions=options.descriptions), scale_paths(cls)
    shown = list(columns(cls))
    if reconciled:
        # With observedGeneration 0, a tool that waits for health does not take new for done.
        schema["properties"]["status"]["default"] = {}
        for name, part in (("Ready", "status"), ("Reason", "reason"), ("Message", "message")):
            wide = {"priority": 1} if name == "Message" else {}
            if not any(column["name"].lower() == name.lower() for column in shown):
                shown.append(
                    {"name": name, "type": "string", "jsonPath": f"{_READY}.{part}", **wide}
                )
    shown.append({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"})
    return {
        "name": cls.__api__.version,
        "served": True,
        "storage": stored,
        "subresources": {"status": {}} | ({"scale": scale} if scale else {}),
        "additionalPrinterColumns": shown,
        "schema": {"openAPIV3Schema": schema},
    }
