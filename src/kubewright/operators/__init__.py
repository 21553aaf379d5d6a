"""The bundled operators. Each uses the public API alone, as any other author would."""
