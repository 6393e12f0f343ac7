"""When a gateway's commands leave."""

import asyncio

from attemptlog.log.outbox import Outbox

# With fewer commands under way, nobody is likely to come along.
_CROWD = 3
_GATHERING_SECONDS = 0.001


class Convoy:
    """A request to Kafka costs several times what a command does, so in a crowd the first waits a moment for others."""

    def __init__(self) -> None:
        self._waiting: dict[Outbox, None] = {}
        self._under_way = 0

    def join(self, outboxes: list[Outbox], under_way: int) -> None:
        if outboxes and not self._waiting:
            loop = asyncio.get_running_loop()
            # The count is the last convoy's, because a crowd that is answered together comes back one by one.
            loop.call_later(_GATHERING_SECONDS if self._under_way >= _CROWD else 0, self._leave)
        self._waiting.update(dict.fromkeys(outboxes))
        self._under_way = under_way

    def _leave(self) -> None:
        for outbox in self._waiting:
            outbox.send()
        self._waiting.clear()
