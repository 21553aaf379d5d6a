"""Sending one HTTP request to the API server, directly or through a proxy."""
