"""Scripts that run in a cluster's pods. Each stands alone, with only what the image has."""
