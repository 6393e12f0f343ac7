"""The writer: the only service that decides."""
