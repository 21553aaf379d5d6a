"""Builds the CustomResourceDefinitions for the kinds that an operator defines."""

from kubewright.manifests import webhooks
from kubewright.manifests.options import Options
from kubewright.model.base import hints
from kubewright.model.codec import Json
from kubewright.model.resource import Api, Resource
from kubewright.model.schema.columns import printer_columns
from kubewright.model.schema.openapi import schema_of
from kubewright.model.schema.scale import scale_subresource
from kubewright.model.status import Status
from kubewright.runtime.operator import Operator
from kubewright.runtime.webhooks.registration import CONVERT

_READY = '.status.conditions[?(@.type=="Ready")]'
_READY_COLUMNS: tuple[Json, ...] = (
    {"name": "Ready", "type": "string", "jsonPath": f"{_READY}.status"},
    {"name": "Reason", "type": "string", "jsonPath": f"{_READY}.reason"},
    {"name": "Message", "type": "string", "jsonPath": f"{_READY}.message", "priority": 1},
)


def crds(operator: Operator, options: Options) -> list[Json]:
    """Return one CRD, in wire form, for each kind that the operator defines."""
    reconciled = {reconciler.api.name for reconciler in operator.reconcilers}
    return [
        _crd(versions, versions[0].__api__.name in reconciled, options)
        for versions in operator.crds()
    ]


def _crd(versions: list[type[Resource]], is_reconciled: bool, options: Options) -> Json:
    """Return the CRD for these versions of one kind. The first is the storage version."""
    hub = versions[0]
    api = hub.__api__
    entries = [_version(cls, cls is hub, is_reconciled, options) for cls in versions]
    hub_status = entries[0]["schema"]["openAPIV3Schema"]["properties"]["status"]
    for cls, entry in zip(versions[1:], entries[1:], strict=True):
        # A version that declares no status gets the hub's. Otherwise a write through that
        # version would drop the stored status.
        if hints(cls)["status"] is Status:
            entry["schema"]["openAPIV3Schema"]["properties"]["status"] = hub_status
    metadata: Json = {"name": api.name}
    spec: Json = {
        "group": api.group,
        "names": _names(api),
        "scope": "Namespaced" if api.namespaced else "Cluster",
        "versions": entries,
    }
    if len(versions) > 1:
        webhook = {
            "conversionReviewVersions": ["v1"],
            "clientConfig": webhooks.client_config(options, CONVERT),
        }
        spec["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        metadata |= webhooks.ca_injection_metadata(options)
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": spec,
    }


def _names(api: Api) -> Json:
    names: Json = {
        "kind": api.kind,
        "listKind": f"{api.kind}List",
        "plural": api.plural,
        "singular": api.kind.lower(),
    }
    if api.short_names:
        names["shortNames"] = list(api.short_names)
    if api.categories:
        names["categories"] = list(api.categories)
    return names


def _version(cls: type[Resource], is_stored: bool, is_reconciled: bool, options: Options) -> Json:
    schema = schema_of(cls, descriptions=options.descriptions)
    if is_reconciled:
        # A new object then has observedGeneration 0, so a tool that waits for it to become healthy
        # sees that it has not been reconciled yet.
        schema["properties"]["status"]["default"] = {}
    subresources: Json = {"status": {}}
    scale = scale_subresource(cls, cls.__api__.scale)
    if scale:
        subresources["scale"] = scale
    return {
        "name": cls.__api__.version,
        "served": True,
        "storage": is_stored,
        "subresources": subresources,
        "additionalPrinterColumns": _columns(cls, is_reconciled),
        "schema": {"openAPIV3Schema": schema},
    }


def _columns(cls: type[Resource], is_reconciled: bool) -> list[Json]:
    """Return the author's columns, then those for the Ready condition, then the age."""
    columns = list(printer_columns(cls))
    if is_reconciled:
        taken = {column["name"].lower() for column in columns}
        columns += [dict(ready) for ready in _READY_COLUMNS if ready["name"].lower() not in taken]
    columns.append({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"})
    return columns
