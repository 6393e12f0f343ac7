"""A signed record of one task, which can be verified with no access to the stream."""
