"""Defines the values of the Helm chart, and writes `values.yaml` and `values.schema.json`."""

import json
from typing import Any, NamedTuple

from kubewright.manifests.formats.header import GENERATED
from kubewright.manifests.formats.release import Release
from kubewright.manifests.images import split_image
from kubewright.manifests.options import Options
from kubewright.manifests.workload import RESOURCES
from kubewright.model import yaml
from kubewright.model.codec import Json
from kubewright.runtime.leaderelection.shards import MAX_SHARDS
from kubewright.runtime.operator import Operator

POD_SPEC_VALUES: Json = {
    "imagePullSecrets": [],
    "nodeSelector": {},
    "tolerations": [],
    "affinity": {},
    "priorityClassName": "",
}
"""The values that are copied into the pod spec under the same name, with their defaults."""

_JSON_TYPES = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}
_VALUES_WITH_FIXED_KEYS = ("image", "crds", "certManager", "monitoring")


class ChartValue(NamedTuple):
    """One top-level setting of the chart."""

    name: str
    default: Any
    description: str


def chart_values(operator: Operator, options: Options, release: Release) -> list[ChartValue]:
    """Return the chart's values, with defaults from `options`."""
    image = _image_value(options.image or f"{operator.name}:{release.version}")
    values = [
        ChartValue("image", image, "The operator's image."),
        ChartValue(
            "replicas",
            options.replicas,
            "The number of pods. Those that do not reconcile are standbys.",
        ),
        ChartValue(
            "shards",
            options.shards,
            "How many replicas reconcile at once. With 0, only the leader does.",
        ),
        ChartValue(
            "watchNamespaces",
            list(options.watch),
            "The namespaces that the operator works in. If empty, it works in all.",
        ),
        ChartValue(
            "crds", {"install": True}, "The CRDs are upgraded with the release, and outlive it."
        ),
        ChartValue(
            "certManager",
            {"enabled": options.cert_manager},
            "Whether cert-manager issues the webhooks' certificate.",
        ),
        ChartValue(
            "monitoring",
            {"enabled": options.monitoring},
            "Whether to add a ServiceMonitor, alerts and a dashboard.",
        ),
        ChartValue("extraArgs", [], "Further flags for `kubewright run`."),
        ChartValue("env", [], "The environment variables of the operator's container."),
        ChartValue("resources", RESOURCES, "The requests and limits of the operator's container."),
        ChartValue("podAnnotations", {}, "The annotations of the operator's pods."),
    ]
    for name, default in POD_SPEC_VALUES.items():
        values.append(ChartValue(name, default, f"The {name} of the operator's pods."))
    return values


def values_file(values: list[ChartValue]) -> str:
    """Return the text of `values.yaml`, with each description as a comment."""
    text = f"# {GENERATED}\n"
    for value in values:
        text += f"\n# {value.description}\n"
        text += yaml.dump([{value.name: value.default}])
    return text


def schema_file(values: list[ChartValue], operator: Operator) -> str:
    """Return the text of `values.schema.json`, with which Helm refuses a mistaken value."""
    properties: Json = {"global": {"type": "object"}}  # Helm passes this to every subchart.
    for value in values:
        properties[value.name] = _value_schema(value)
    properties["replicas"]["minimum"] = 0
    properties["shards"]["minimum"] = 0
    properties["shards"]["maximum"] = MAX_SHARDS if operator.shardable else 0
    properties["image"]["properties"]["pullPolicy"]["enum"] = ["Always", "IfNotPresent", "Never"]
    for name in ("watchNamespaces", "extraArgs"):
        properties[name]["items"] = {"type": "string", "minLength": 1}
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": GENERATED,
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
    }
    return json.dumps(schema, indent=2) + "\n"


def _image_value(image: str) -> Json:
    repository, tag, digest = split_image(image)
    if digest:
        # The digest is part of the tag, so that a user who sets a new tag drops the old digest.
        tag = f"{tag or 'latest'}@{digest}"
    return {"repository": repository, "tag": tag, "pullPolicy": "IfNotPresent"}


def _value_schema(value: ChartValue) -> Json:
    schema: Json = {"description": value.description, "type": _JSON_TYPES[type(value.default)]}
    if value.name in _VALUES_WITH_FIXED_KEYS:
        schema["properties"] = {
            key: {"type": _JSON_TYPES[type(item)]} for key, item in value.default.items()
        }
        schema["additionalProperties"] = False
    return schema
