"""The pgBackRest repository, and the backups and restores that use it."""
