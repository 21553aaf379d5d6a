"""The bundled operators as `kubewright run` loads them for the benchmark."""
