"""The output that a worker has not shipped yet, within a bound for each attempt and one for them all."""

from attemptlog.task_logs.store import CHUNK_BYTES

BACKLOG_BYTES = 64 * 1024 * 1024
BUDGET_BYTES = 128 * 1024 * 1024
_LEAST_CHUNK = 4096
_DROPPED = b"\n[attemptlog: %d bytes were dropped while logs could not be stored]\n"


class Backlog:
    """What does not fit is dropped from the middle, since a failure's cause is mostly at the end."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        # The chunk that is on its way. It must be sent again as it is, so nothing is dropped from it.
        self.sending = b""
        self._front, self._back = bytearray(), bytearray()
        self._dropped = 0

    @property
    def waiting(self) -> int:
        return len(self._front) + len(self._back)

    @property
    def is_empty(self) -> bool:
        return not (self.waiting or self._dropped)

    def add(self, data: bytes) -> None:
        (self._back if self._dropped else self._front).extend(data)
        self.cut(self.limit + _kept_of_the_end(self.limit))

    def cut(self, size: int) -> None:
        if (excess := self.waiting - size) <= 0:
            return
        end = _kept_of_the_end(size)
        if not self._dropped:
            split = len(self._front) - end
            self._back = self._front[split:]
            del self._front[split:]
        from_back = min(excess, max(0, len(self._back) - end))
        del self._back[:from_back]
        del self._front[len(self._front) - (excess - from_back) :]
        self._dropped += excess

    def take(self, size: int) -> None:
        """Makes the oldest bytes the chunk to send."""
        if self._dropped and not self._front:
            self._front += _DROPPED % self._dropped + self._back
            self._back, self._dropped = bytearray(), 0
        self.sending = bytes(self._front[:size])
        del self._front[:size]


class Budget:
    """The memory that the backlogs of one worker share, those of finished attempts included."""

    def __init__(self, limit: int = BUDGET_BYTES) -> None:
        self.backlogs: set[Backlog] = set()
        self._limit = limit

    @property
    def used(self) -> int:
        return sum(backlog.waiting + len(backlog.sending) for backlog in self.backlogs)

    def should_slow(self, backlog: Backlog) -> bool:
        """Well before anything must be dropped."""
        return backlog.waiting >= backlog.limit or (backlog.waiting >= CHUNK_BYTES and self.used > self._limit // 2)

    def chunk_size(self) -> int:
        """Chunks on their way get a quarter of the budget."""
        sending = sum(len(backlog.sending) for backlog in self.backlogs)
        return max(_LEAST_CHUNK, min(CHUNK_BYTES, self._limit // 4 - sending))

    def enforce(self) -> None:
        """The largest backlog gives way, so a chatty task costs a quiet one nothing."""
        while self.used > self._limit and (largest := max(self.backlogs, key=lambda it: it.waiting)).waiting:
            largest.cut(largest.waiting // 2)


def _kept_of_the_end(size: int) -> int:
    return min(CHUNK_BYTES, size // 4)
