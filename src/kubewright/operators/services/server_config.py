"""Combines a PostgreSQLServer's spec with its class's defaults, and refuses what cannot be done.

The argument `placement` gives the server's class and backend.
"""

import math

import kubewright as kw
from kubewright import workloads
from kubewright.operators.services.backends.protocols import ServerConfig
from kubewright.operators.services.class_kinds import ClassSpec, Defaults, Size
from kubewright.operators.services.kinds import PostgreSQLServer
from kubewright.operators.services.placement import Placement, has_delete_policy, require_allowed


def desired_config(
    server: PostgreSQLServer, ctx: kw.Context, placement: Placement, current: ServerConfig | None
) -> ServerConfig:
    """Return the settings that a server asks for. `current` is None if it does not exist yet."""
    spec = server.spec
    class_spec = placement.class_spec
    defaults = class_spec.defaults
    require_allowed(server, placement.service_class)
    wants_final_backup = has_delete_policy(server) and spec.final_backup
    placement.check_options(ctx, ["finalBackup"] if wants_final_backup else [])

    size_name = spec.size or defaults.size
    size = _find_size(server, class_spec, size_name)
    # The `cluster` backend has no machine types. It looks the size up again by name.
    machine = size_name if class_spec.cluster else size.machine
    assert machine is not None

    high_availability = spec.high_availability
    if high_availability is None:
        high_availability = defaults.high_availability

    return ServerConfig(
        version=_desired_version(server, defaults, current),
        machine=machine,
        storage_gib=_desired_storage_gib(server, defaults, size_name, size, current),
        high_availability=high_availability,
        backup_days=spec.backup_days or defaults.backup_days,
    )


def _find_size(server: PostgreSQLServer, class_spec: ClassSpec, name: str) -> Size:
    """Return the size of this name, if the server's namespace may use it."""
    allowed = {}
    for size_name, size in class_spec.sizes.items():
        grant = workloads.Grant(namespaces=size.namespaces or ["*"])
        if grant.admits(server.metadata.namespace):
            allowed[size_name] = size
    if name in allowed and (class_spec.cluster or allowed[name].machine):
        return allowed[name]
    message = f"{name} is not among this namespace's sizes: {', '.join(sorted(allowed))}"
    raise kw.Failed("UnknownSize", message)


def _desired_version(
    server: PostgreSQLServer, defaults: Defaults, current: ServerConfig | None
) -> int:
    requested = server.spec.version
    if current is None:
        return requested or defaults.version
    if requested and requested != current.version:
        message = (
            f"the server runs version {current.version}; "
            f"create a new server for version {requested}, and move the data"
        )
        raise kw.Failed("CannotChangeVersion", message)
    return current.version


def _desired_storage_gib(
    server: PostgreSQLServer,
    defaults: Defaults,
    size_name: str,
    size: Size,
    current: ServerConfig | None,
) -> int:
    storage = server.spec.storage or defaults.storage
    if not 0 < storage.value <= size.max_storage.value:
        message = (
            f"storage must be above 0 and at most {size.max_storage} "
            f"for the size {size_name}, but it is {storage}"
        )
        raise kw.Failed("InvalidStorage", message)
    gib = math.ceil(storage.value / 2**30)
    if current is None:
        return gib

    last_requested_gib = server.status.requested_gib
    if not server.spec.storage:  # An existing server does not follow the class's default.
        return last_requested_gib or current.storage_gib
    # A backend may have rounded the last request up, so asking for less than it has can be fine.
    if gib < min(current.storage_gib, last_requested_gib):
        message = f"the server has {current.storage_gib}Gi, and cannot shrink to {storage}"
        raise kw.Failed("CannotShrink", message)
    return gib
