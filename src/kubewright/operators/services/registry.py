from datetime import timedelta

import kubewright as kw

EVERY = timedelta(minutes=5)

operator = kw.Operator("services")
