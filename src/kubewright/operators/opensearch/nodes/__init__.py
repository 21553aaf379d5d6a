"""The steps of a reconcile that start, restart, upgrade and remove OpenSearch nodes."""
