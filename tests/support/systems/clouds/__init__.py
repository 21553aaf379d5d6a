"""Fake clouds on loopback, which the tests call through the real SDKs."""
