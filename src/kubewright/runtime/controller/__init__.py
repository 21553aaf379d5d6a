"""Turning watch events into reconciles: the work queue, the workers, and sharding."""
