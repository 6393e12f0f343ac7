"""Holding an attempt that runs in this process: its heartbeats, its lease and its report."""

import asyncio
import traceback
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, Any

from attemptlog.base.aio import cancel, task_group
from attemptlog.base.errors import AttemptlogError, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.client.endings import AttemptStopped
from attemptlog.client.lease import Lease, lease_clock
from attemptlog.client.outgoing import prepare
from attemptlog.client.pace import Pace
from attemptlog_events import limits
from attemptlog_events.commands import Command
from attemptlog_events.records import Decision

if TYPE_CHECKING:
    from attemptlog.client.client import Client

# How long a caller that is being interrupted waits for its last words to get through.
PARTING_SECONDS = 5.0
_LONGEST_HEARTBEAT = 10.0
_LEASE_RAN_OUT = "its lease ran out: the service has acknowledged no heartbeat for too long"


class Hold:
    def __init__(
        self, client: "Client", started: Decision, owner: Mapping[str, Any], sent_at: float, interval: float | None
    ) -> None:
        assert started.task and started.live and started.context and started.heartbeat_timeout is not None
        self.task, self.live, self.context = started.task, started.live, started.context
        self.result: Command | None = None
        self.report: Decision | None = None
        self.told_to_stop = asyncio.Event()
        self._client = client
        self._owner = owner
        self._timeout = started.heartbeat_timeout
        self._pace = Pace(interval)
        self._pace.started(sent_at, self._timeout)
        self._lease = self._lease_after(sent_at)
        self._stop_reason: str | None = None
        self._keeping: asyncio.Task[None] | None = None

    @property
    def stop_reason(self) -> str | None:
        """Any thread may ask. It reads the clock itself, since a busy or suspended process runs no timer."""
        if self._stop_reason is None and self._keeping is not None and lease_clock() >= self._lease.term_at:
            self._stop_reason = _LEASE_RAN_OUT
        return self._stop_reason

    def command(self, name: str, /, **fields: Any) -> Command:
        guards = {"attempt_id": self.live.attempt_id, "dispatch": self.live.dispatch}
        return prepare({"type": name, "task": self.task, **guards, **fields})

    async def confirm(self) -> bool:
        """Whether the body may begin. After an outage, the answer to the `start` may be too old to go by."""
        if lease_clock() >= self._lease.term_at and not (await self._heartbeat()).accepted:
            return False
        self._keeping = asyncio.create_task(self._keep())
        return True

    async def end(self, error: BaseException | None) -> None:
        """Once the body has left. Raises AttemptStopped if it left without an error, and yet is no success."""
        reason = self.stop_reason
        if (keeping := self._keeping) is None:
            return
        self._keeping = None
        await cancel([keeping])
        if error is None or isinstance(error, Exception):
            await self._report(error, reason)
        else:
            with suppress(AttemptlogError, TimeoutError):
                async with asyncio.timeout(PARTING_SECONDS):
                    await self._report(error, reason)
        if error is None and self._stop_reason is not None:
            raise self.stopped()

    def stopped(self) -> AttemptStopped:
        return AttemptStopped(f"{self.task} try {self.live.try_number} was stopped: {self._stop_reason}")

    async def _keep(self) -> None:
        try:
            async with AsyncExitStack() as news, task_group() as group:
                if self._client.can_read:
                    stops = self._client._stops
                    news.enter_context(stops.watching(self.live.attempt_id, self.live.dispatch, self._pace))
                    await news.enter_async_context(stops.running())
                group.create_task(self._watch_lease())
                group.create_task(self._watch_run_timeout())
                # Also after a refusal: they keep the replacement waiting until the body has left.
                while True:
                    await self._pace.until_due()
                    if not (decision := await self._heartbeat()).accepted:
                        self._stop(decision.message or str(decision.reason))
                        if decision.reason != "not_running":
                            return
        except Exception as error:
            self._stop(f"its heartbeats cannot be sent: {error}")

    async def _watch_lease(self) -> None:
        while self.stop_reason is None:
            await asyncio.sleep(min(self._pace.longest_pause, self._lease.term_at - lease_clock()))
        self.told_to_stop.set()

    async def _watch_run_timeout(self) -> None:
        """No decision says that the time is up, until a heartbeat asks."""
        if self.context.run_timeout is not None:
            await asyncio.sleep(self.context.run_timeout)
            self._pace.is_eager = True
            self._pace.hurry()

    async def _heartbeat(self) -> Decision:
        async def once() -> Decision:
            sent_at = lease_clock()
            try:
                async with asyncio.timeout(max(1.0, min(self._timeout / 4, _LONGEST_HEARTBEAT))):
                    decision = await self._client.send(self.command("heartbeat", **self._owner))
            except TimeoutError:
                raise Unavailable("a heartbeat got no answer") from None
            self._pace.answered(sent_at, decision.accepted)
            if decision.accepted:
                self._lease = self._lease_after(sent_at)
            return decision

        return await retrying(once, longest_pause=self._pace.longest_pause)

    def _lease_after(self, sent_at: float) -> Lease:
        # The body cannot be killed, so it is told as early as a lease allows.
        return Lease.after(sent_at, self._timeout, grace=self._timeout)

    def _stop(self, reason: str) -> None:
        self._stop_reason = self._stop_reason or reason
        self.told_to_stop.set()

    async def _report(self, error: BaseException | None, stop_reason: str | None) -> None:
        if stop_reason is None:
            if self.result is not None:
                await self._decide(self.result)
            outcome = {"state": "success"} if error is None else {"state": "up_for_retry", "error": _describe(error)}
            if (decision := await self._decide(self.command("finish", **outcome, **self._owner))).accepted:
                self.report, self._stop_reason = decision, None
                return
            self._stop(decision.message or str(decision.reason))
        self.report = await self._decide(self.command("finish", state="server_terminated", **self._owner))
        if self.report.reason == "invalid_state":
            # The service did not ask for this stop, so it is a failure of the platform.
            self.report = await self._decide(self.command("executor-event", state="failed", error=self._stop_reason))

    async def _decide(self, command: Command) -> Decision:
        return await retrying(lambda: self._client.send(command))


def _describe(error: BaseException) -> str:
    text = "".join(traceback.format_exception_only(error)).strip()
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")[: limits.TEXT_CHARACTERS]
