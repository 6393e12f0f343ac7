"""What the groups of routes share."""
