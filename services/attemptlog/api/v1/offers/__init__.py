"""Choosing the attempts to offer to a worker, without looking again at those that it cannot run."""
