class LaunchError(RuntimeError):
    """A server could not be installed or started. The message is meant to be shown as it is."""
