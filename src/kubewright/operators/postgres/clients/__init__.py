"""The clients through which the operator talks to a cluster's pods."""
