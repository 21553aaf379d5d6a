"""Servers that the tests run, real and fake."""
