"""The clients of the systems in which servers, databases, buckets and MQTT clients are made."""
