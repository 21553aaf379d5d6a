"""The reconciler of a ServiceClass. It finds an admin's mistakes before a developer does."""

import kubewright as kw
from kubewright import workloads
from kubewright.k8s.core.v1 import Secret
from kubewright.operators.services import backends, detection, placing
from kubewright.operators.services.class_kinds import ServiceClass
from kubewright.operators.services.kinds import (
    Bucket,
    MQTTAccess,
    PostgreSQLDatabase,
    PostgreSQLServer,
    Service,
)
from kubewright.operators.services.registry import operator

KINDS: list[type[Service]] = [PostgreSQLServer, PostgreSQLDatabase, Bucket, MQTTAccess]


@operator.reconciler(ServiceClass, reads=[Secret, detection.NODES, *KINDS])
async def reconcile(service_class: ServiceClass, ctx: kw.Context) -> None:
    spec, status = service_class.spec, service_class.status
    serving = {k.__name__: found for k in KINDS if (found := backends.serving(k.__name__, spec))}
    status.offers, status.detected = ", ".join(serving), await detection.detect(ctx)
    if not serving:
        raise kw.Failed("OffersNothing", "it needs a backend; and for servers, sizes and a network")
    if server := serving.get("PostgreSQLServer"):
        if spec.defaults.size not in spec.sizes:
            raise kw.Failed("UnknownSize", f"the default size {spec.defaults.size} is not a size")
        for name, size in spec.sizes.items():
            if bool(size.machine) == bool(spec.cluster):
                wanted = "resources, and no machine" if spec.cluster else "a machine"
                raise kw.Failed("InvalidSize", f"on {server.name}, the size {name} takes {wanted}")
    for backend in serving.values():
        backend.check_installed()
        await placing.secrets_of(spec, backend, ctx)


@reconcile.finalizer
async def finish(service_class: ServiceClass, ctx: kw.Context) -> None:
    """It stays for as long as something has yet to be deleted through it."""

    def needs_it(obj: Service) -> bool:
        return obj.status.class_name == service_class.metadata.name and placing.is_to_be_deleted(
            obj
        )

    await workloads.require_unused(ctx, KINDS, needs_it, "has deletionPolicy Delete")
