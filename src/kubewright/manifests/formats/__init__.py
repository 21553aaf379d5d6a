"""Writes an installation as a folder of files: for kustomize, Helm or OLM."""
