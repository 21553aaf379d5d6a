"""The steps of a reconcile that manage the running primary and its replicas."""
