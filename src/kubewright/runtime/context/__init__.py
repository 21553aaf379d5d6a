"""The `ctx` object that an author's function receives."""
