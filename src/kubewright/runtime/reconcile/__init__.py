"""The state of one reconcile, and its reads and its writes to the parent."""
