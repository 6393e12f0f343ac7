"""Telling people how far a long read has come."""

from collections.abc import Callable

# Begins a stage, given its name and its size if known. The result is told how much more has been done.
Stage = Callable[[str, int | None], Callable[[int], None]]


def silently(name: str, total: int | None) -> Callable[[int], None]:
    return lambda done: None
