"""The backends on Microsoft Azure: Flexible Server for PostgreSQL, and Blob Storage."""
