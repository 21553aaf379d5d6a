"""Turns a model class into the schema of a CRD, and checks that this is possible."""
