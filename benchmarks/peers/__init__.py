"""The systems that attemptlog is compared with."""
