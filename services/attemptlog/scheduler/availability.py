"""For how long each partition has been there for its workers, as far as this scheduler has seen."""

import time
from collections.abc import Mapping
from typing import Any

# A longer gap between two answers of the API may have hidden an outage.
_LONGEST_GAP = 10.0


class Availability:
    def __init__(self) -> None:
        self._answer: Mapping[str, Any] = {}
        self._answered_at = self._since = float("-inf")
        self._outages: dict[int, float] = {}

    def note_answer(self, answer: Mapping[str, Any]) -> None:
        """Takes what GET /v1/availability said."""
        now = time.monotonic()
        if now - self._answered_at > _LONGEST_GAP:
            self._since = now
        self._answer, self._answered_at = answer, now

    def note_outage(self, partition: int | None = None) -> None:
        if partition is None:
            self._answered_at = float("-inf")
        else:
            self._outages[partition] = time.monotonic()

    def answering_for(self, partition: int) -> float | None:
        """None while nothing there may be timed out."""
        if time.monotonic() - self._answered_at > _LONGEST_GAP:
            return None
        # An earlier release answers only for all partitions together.
        said = self._answer["partitions"][partition] if "partitions" in self._answer else self._answer
        seen_for = self._answered_at - max(self._since, self._outages.get(partition, self._since))
        return float(min(said["answering_for"], seen_for)) if said["tables_current"] and seen_for >= 0 else None
