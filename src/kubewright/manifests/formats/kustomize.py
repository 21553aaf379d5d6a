"""Builds a kustomize base with one file for each object, so that a change is a small diff."""

from kubewright.manifests.formats.header import generated_yaml
from kubewright.manifests.formats.release import Release
from kubewright.manifests.installation import installation
from kubewright.manifests.options import Options
from kubewright.model.codec import Json
from kubewright.runtime.operator import Operator


def files(operator: Operator, options: Options, release: Release) -> dict[str, str]:
    """Return the text of each file, by its path. Unlike other formats, this ignores `release`."""
    objects = installation(operator, options)
    resources = {_file_name(obj, options): generated_yaml(obj) for obj in objects}
    kustomization = {
        "apiVersion": "kustomize.config.k8s.io/v1beta1",
        "kind": "Kustomization",
        "resources": list(resources),
    }
    return resources | {"kustomization.yaml": generated_yaml(kustomization)}


def _file_name(obj: Json, options: Options) -> str:
    metadata = obj["metadata"]
    name = metadata["name"].rpartition(":")[2]  # A ClusterRole's name starts with "NAMESPACE:".
    parts = [obj["kind"].lower(), name]
    namespace = metadata.get("namespace", options.namespace)
    if namespace != options.namespace:
        parts.append(namespace)
    return "_".join(parts) + ".yaml"
