"""Decisions per second, as this process has heard them."""

import time
from collections.abc import Callable, Sized

STEP_SECONDS = 5
STEPS = 120


class Throughput:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._began = clock()
        self._counts: dict[int, int] = {}

    def count(self, decisions: Sized) -> None:
        step = self._step()
        if step not in self._counts:
            self._counts = {kept: count for kept, count in self._counts.items() if kept >= step - STEPS} | {step: 0}
        self._counts[step] += len(decisions)

    def rates(self) -> list[float | None]:
        """One for each whole step, oldest first. None is a step from before this process began."""
        now = self._step()
        return [None if step < 0 else self._counts.get(step, 0) / STEP_SECONDS for step in range(now - STEPS, now)]

    def _step(self) -> int:
        return int((self._clock() - self._began) // STEP_SECONDS)
