"""Finds the objects that an object needs but does not own, such as a pod's Secrets."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kubewright.model.codec import Json
from kubewright.model.readiness import conditions_of

# It matches "Secret default/login does not exist", as `ctx.need` writes, and "Widget a is not ...".
_OBJECT_IN_MESSAGE = re.compile(
    r"\b([A-Z][A-Za-z0-9]+) (?:([a-z0-9-]+)/)?([a-z0-9][-a-z0-9.]*) (?:does|is) not "
)
_ROOT_CA_CONFIG_MAP = "kube-root-ca.crt"
"""Every pod mounts this, so it is left out."""


class Reference(NamedTuple):
    """Names an object that another one needs."""

    kind: str
    name: str
    group: str | None = ""
    """The API group. It is None if only the kind is known."""
    namespace: str = ""
    """It is empty for the namespace of the object that refers to it."""
    key: str = ""
    """The key that is needed in a Secret or a ConfigMap, if a particular one is."""


def references(obj: Json) -> list[Reference]:
    """Return what an object needs, without duplicates."""
    find_in_spec = _FINDERS.get(f"{obj['apiVersion']}/{obj['kind']}")
    if find_in_spec is None:
        return list(dict.fromkeys(_references_in_conditions(obj)))
    return list(dict.fromkeys(find_in_spec(obj.get("spec", {}))))


def _references_in_conditions(obj: Json) -> Iterator[Reference]:
    for condition in conditions_of(obj):
        if condition.get("status") == "False":
            message = str(condition.get("message", ""))
            for kind, namespace, name in _OBJECT_IN_MESSAGE.findall(message):
                yield Reference(kind, name, group=None, namespace=namespace)


def _pod_references(spec: Json) -> Iterator[Reference]:
    volumes = spec.get("volumes", ())
    for volume in volumes:
        if volume.get("persistentVolumeClaim"):
            yield Reference("PersistentVolumeClaim", volume["persistentVolumeClaim"]["claimName"])
    for volume in volumes:
        for source in (volume, *volume.get("projected", {}).get("sources", ())):
            yield from _required_keys("Secret", source.get("secret"))
            yield from _required_keys("ConfigMap", source.get("configMap"))
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        yield from _environment_references(container, "Secret", "secretRef", "secretKeyRef")
        yield from _environment_references(
            container, "ConfigMap", "configMapRef", "configMapKeyRef"
        )
    if spec.get("nodeName"):
        yield Reference("Node", spec["nodeName"])


def _environment_references(
    container: Json, kind: str, env_from_field: str, value_from_field: str
) -> Iterator[Reference]:
    for source in container.get("envFrom", ()):
        yield from _required_keys(kind, source.get(env_from_field))
    for variable in container.get("env", ()):
        selector = variable.get("valueFrom", {}).get(value_from_field)
        if selector:
            yield from _required_keys(kind, selector, selector["key"])


def _required_keys(kind: str, source: Json | None, key: str = "") -> Iterator[Reference]:
    """Yield what a pod's use of a Secret or a ConfigMap requires, unless that use is optional."""
    if not source or source.get("optional"):
        return
    name = source.get("secretName") or source.get("name")
    if not name or name == _ROOT_CA_CONFIG_MAP:
        return
    if source.get("items"):
        for item in source["items"]:
            yield Reference(kind, name, key=item["key"])
    else:
        yield Reference(kind, name, key=key)


def _pvc_references(spec: Json) -> Iterator[Reference]:
    if spec.get("volumeName"):
        yield Reference("PersistentVolume", spec["volumeName"])
    elif spec.get("storageClassName"):
        yield Reference("StorageClass", spec["storageClassName"], "storage.k8s.io")


def _ingress_references(spec: Json) -> Iterator[Reference]:
    backends = [spec.get("defaultBackend", {})]
    for rule in spec.get("rules", ()):
        for path in rule.get("http", {}).get("paths", ()):
            backends.append(path["backend"])
    for backend in backends:
        if backend.get("service"):
            yield Reference("Service", backend["service"]["name"])
    for tls in spec.get("tls", ()):
        if "secretName" in tls:
            yield Reference("Secret", tls["secretName"])
    if spec.get("ingressClassName"):
        yield Reference("IngressClass", spec["ingressClassName"], "networking.k8s.io")


_FINDERS: dict[str, Callable[[Json], Iterator[Reference]]] = {
    "v1/Pod": _pod_references,
    "v1/PersistentVolumeClaim": _pvc_references,
    "networking.k8s.io/v1/Ingress": _ingress_references,
}
