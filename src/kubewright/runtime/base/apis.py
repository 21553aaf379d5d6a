"""The built-in kinds that the runtime itself reads and writes, without their typed classes."""

from kubewright.model.resource import Api

LEASE = Api("coordination.k8s.io", "v1", "Lease", "leases", external=True)
EVENT = Api("events.k8s.io", "v1", "Event", "events", external=True)
SECRET = Api("", "v1", "Secret", "secrets", external=True)


def _cluster_scoped(group: str, kind: str) -> Api:
    return Api(group, "v1", kind, f"{kind.lower()}s", namespaced=False, external=True)


CRD = _cluster_scoped("apiextensions.k8s.io", "CustomResourceDefinition")
CONFIGURATIONS = {
    "mutate": _cluster_scoped("admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
    "validate": _cluster_scoped("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
}
"""The kind that registers a webhook, by what the webhook does."""
