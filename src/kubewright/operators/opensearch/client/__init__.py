"""The client of OpenSearch's REST API, and the types of its answers."""
