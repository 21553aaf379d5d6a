"""Helpers for objects in wire form, which is plain JSON: patches, and the redaction of Secrets."""
