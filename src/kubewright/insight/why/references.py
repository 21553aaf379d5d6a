"""The objects that an object cannot do without, though it does not own them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kubewright.manifests.options import Json
from kubewright.model.readiness import conditions_of


class Reference(NamedTuple):
    kind: str
    name: str
    group: str | None = ""
    """None where only the kind is known."""
    namespace: str = ""
    key: str = ""
    """Of a Secret or a ConfigMap."""


def references(obj: Json) -> list[Reference]:
    finders = {
        "v1/Pod": _of_pod,
        "v1/PersistentVolumeClaim": _of_claim,
        "networking.k8s.io/v1/Ingress": _of_ingress,
    }
    finder = finders.get(f"{obj['apiVersion']}/{obj['kind']}")
    return list(dict.fromkeys(finder(obj.get("spec", {})) if finder else _awaited(obj)))


def _awaited(obj: Json) -> Iterator[Reference]:
    """What `ctx.need` waits for, and what any message names in the same way."""
    for condition in conditions_of(obj):
        if condition.get("status") == "False":
            form = r"\b([A-Z][A-Za-z0-9]+) (?:([a-z0-9-]+)/)?([a-z0-9][-a-z0-9.]*) (?:does|is) not "
            for kind, namespace, name in re.findall(form, str(condition.get("message", ""))):
                yield Reference(kind, name, None, namespace)


def _of_pod(spec: Json) -> Iterator[Reference]:
    sources: list[tuple[str, Json | None, str]] = []
    for volume in spec.get("volumes", ()):
        if claim := volume.get("persistentVolumeClaim"):
            yield Reference("PersistentVolumeClaim", claim["claimName"])
        for source in (volume, *volume.get("projected", {}).get("sources", ())):
            sources += [("Secret", source.get("secret"), "")]
            sources += [("ConfigMap", source.get("configMap"), "")]
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        for kind, word in (("Secret", "secret"), ("ConfigMap", "configMap")):
            sources += [(kind, s.get(f"{word}Ref"), "") for s in container.get("envFrom", ())]
            for variable in container.get("env", ()):
                if source := variable.get("valueFrom", {}).get(f"{word}KeyRef"):
                    sources.append((kind, source, source["key"]))
    for kind, source, key in sources:
        name = source and (source.get("secretName") or source.get("name"))
        if source and name and not source.get("optional") and name != "kube-root-ca.crt":
            for item in source.get("items") or [{"key": key}]:
                yield Reference(kind, name, key=item["key"])
    if node := spec.get("nodeName"):
        yield Reference("Node", node)


def _of_claim(spec: Json) -> Iterator[Reference]:
    if volume := spec.get("volumeName"):
        yield Reference("PersistentVolume", volume)
    elif storage := spec.get("storageClassName"):
        yield Reference("StorageClass", storage, "storage.k8s.io")


def _of_ingress(spec: Json) -> Iterator[Reference]:
    paths = [
        path for rule in spec.get("rules", ()) for path in rule.get("http", {}).get("paths", ())
    ]
    for backend in (spec.get("defaultBackend", {}), *(path["backend"] for path in paths)):
        if service := backend.get("service"):
            yield Reference("Service", service["name"])
    yield from (
        Reference("Secret", t["secretName"]) for t in spec.get("tls", ()) if "secretName" in t
    )
    if name := spec.get("ingressClassName"):
        yield Reference("IngressClass", name, "networking.k8s.io")
