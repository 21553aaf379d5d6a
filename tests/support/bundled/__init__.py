"""Helpers for testing the bundled operators."""
