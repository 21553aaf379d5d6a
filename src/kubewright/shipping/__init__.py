"""Takes an operator from source to a running Deployment: builds its image, and rolls it out."""
