"""Shows what an operator would change in a live cluster, without changing anything."""
