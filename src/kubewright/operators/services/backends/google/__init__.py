"""The backends on Google Cloud: Cloud SQL and Cloud Storage."""
