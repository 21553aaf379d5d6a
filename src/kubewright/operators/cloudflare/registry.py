"""The operator object, on which the other modules register their reconcilers."""

import kubewright as kw

operator = kw.Operator("cloudflare")
