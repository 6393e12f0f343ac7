"""Running attempts as real processes: the supervisor, `attemptlog run` and `attemptlog worker`."""
