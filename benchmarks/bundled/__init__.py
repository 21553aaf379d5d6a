"""The bundled operators at scale. `python -m bundled` measures them."""
