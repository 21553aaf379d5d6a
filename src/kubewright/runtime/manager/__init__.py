"""Starting and stopping a whole operator, with its probes, metrics, logs and traces."""
