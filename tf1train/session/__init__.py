"""A session from its start or restore to its clean stop."""
