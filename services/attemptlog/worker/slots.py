"""How many tasks a worker may run at once, and which of its attempts count."""

import asyncio

from attemptlog.worker.claims import Claim


class Slots:
    """An attempt that only waits for an answer lends its slot, so that one silent partition cannot fill them all."""

    # For how many seconds a claim, a start or a report may go unanswered before that.
    patience = 5.0

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self.changed = asyncio.Event()
        self._taken: set[Claim] = set()
        self._wanted: set[Claim] = set()

    def __contains__(self, claim: Claim) -> bool:
        return claim in self._taken or claim in self._wanted

    @property
    def free(self) -> int:
        return self.count - len(self._taken) - len(self._wanted)

    def take(self, claim: Claim) -> bool:
        """If this fails, the next slot that comes free is kept for the caller to ask again."""
        if claim not in self._taken and len(self._taken) >= self.count:
            self._wanted.add(claim)
            return False
        self._wanted.discard(claim)
        self._taken.add(claim)
        return True

    def give_up(self, claim: Claim) -> None:
        self._taken.discard(claim)
        self._wanted.discard(claim)
        self.changed.set()

    def lend_soon(self, claim: Claim) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(self.patience, self.give_up, claim)
