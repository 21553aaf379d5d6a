"""Runs reconcilers: informers, work queues, leader election, webhooks, probes and metrics."""
