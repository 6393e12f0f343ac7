"""What the body of `client.attempt(...)` is given."""

import asyncio
from contextlib import suppress
from typing import Any

from attemptlog.client.hold import Hold
from attemptlog.client.loop_thread import LoopThread
from attemptlog_events.records import Decision


class _Attempt:
    def __init__(self, hold: Hold) -> None:
        self.task = hold.task
        self.attempt_id = hold.live.attempt_id
        self.try_number = hold.live.try_number
        # Greater than that of any earlier start of this task. Each lock's is greater than any earlier holder's.
        self.fencing_token = hold.context.fencing_token
        self.lock_tokens = dict(hold.context.lock_tokens or {})
        self._hold = hold

    @property
    def should_stop(self) -> bool:
        """Once true, it stays so: the body should leave, and nothing that it does counts as a success."""
        return self._hold.stop_reason is not None

    @property
    def stop_reason(self) -> str | None:
        return self._hold.stop_reason

    @property
    def report(self) -> Decision | None:
        """The decision on the attempt's end, once the block is over. Its `live` says what comes next."""
        return self._hold.report

    def raise_if_stopped(self) -> None:
        if self.should_stop:
            raise self._hold.stopped()

    def set_result(self, value: Any) -> None:
        """Checks a JSON value now, and stores it with the attempt just before its outcome is reported."""
        self._hold.result = self._hold.command("put-value", kind="result", key="result", value=value)

    async def _wait_for_stop(self, timeout: float | None) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._hold.told_to_stop.wait(), timeout)
        return self.should_stop


class Attempt(_Attempt):
    async def wait_for_stop(self, timeout: float | None = None) -> bool:
        """A sleep that a stop cuts short. Returns `should_stop`."""
        return await self._wait_for_stop(timeout)


class SyncAttempt(_Attempt):
    def __init__(self, hold: Hold, loop: LoopThread) -> None:
        super().__init__(hold)
        self._loop = loop

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        """A sleep that a stop cuts short. Returns `should_stop`."""
        return self._loop.call(self._wait_for_stop(timeout))
