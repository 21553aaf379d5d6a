"""Definitions that every other part of the runtime uses. Nothing here talks to the API server."""
