"""`python -m tools` writes `contract/` and `docs/reference/` from the code."""
