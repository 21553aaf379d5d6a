"""The operator object, with which each module registers its reconciler."""

from datetime import timedelta

import kubewright as kw

RESYNC_INTERVAL = timedelta(minutes=5)
"""How often each object is reconciled without a change, to repair drift in the external system."""

operator = kw.Operator("services")
