"""The bundled operators. Each uses only kubewright's public API, as your own operator would."""
