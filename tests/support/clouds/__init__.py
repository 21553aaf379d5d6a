"""The far side of each SDK. Only Azurite and MinIO are their makers' own."""
