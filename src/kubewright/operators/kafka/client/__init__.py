"""The client of a Kafka cluster. It knows nothing of Kubernetes resources."""
