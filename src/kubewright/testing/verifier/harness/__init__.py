"""The means to make one run: the cluster, the operator's process, the faults and the record."""
