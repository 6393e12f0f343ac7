"""Sending a process's output to the API as it is written."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from uuid import UUID

from attemptlog.base.aio import task_group
from attemptlog.base.errors import AttemptlogError, NotAllowed, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.client.http import ApiClient
from attemptlog.task_logs.store import CHUNK_BYTES, SHORT_LOG_BYTES
from attemptlog.worker.log_backlog import BACKLOG_BYTES, Backlog, Budget
from attemptlog_events.task import Task

_STALL_SECONDS = 3.0
# The attempt's token is renewed with an upload, so a silent task sends an empty one now and then.
TOKEN_SECONDS = 86400
_LONGEST_SILENCE = TOKEN_SECONDS / 24
Echo = Callable[[bytes], Awaitable[None]]


class LogShipper:
    """Keeps up to `backlog` bytes through an outage. What does not fit is dropped, and the log says how much.

    Given the `task`, it ships with a token of the attempt's own, which outlives the worker's. `store_whole` is
    tried first for a short log that ends before any of it was sent.
    """

    def __init__(
        self,
        api: ApiClient,
        attempt_id: UUID,
        dispatch: int,
        backlog: int = BACKLOG_BYTES,
        *,
        task: Task | None = None,
        token: str | None = None,
        budget: Budget | None = None,
        store_whole: Callable[[bytes], Awaitable[bool]] | None = None,
    ) -> None:
        self.problem: str | None = None
        self._api = api
        self._attempt_id, self._dispatch, self._task = attempt_id, dispatch, task
        self._backlog = Backlog(backlog)
        self._budget = budget or Budget()
        self._token, self._store_whole = token, store_whole
        self._closed = self._stalled = self._refused = False
        self._written, self._urgent, self._shipped = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def ship(self, output: asyncio.StreamReader, echo: Echo) -> None:
        """Returns when the output has ended and all of it is stored, or `problem` says why it was refused."""
        self._budget.backlogs.add(self._backlog)
        try:
            async with task_group() as group:
                group.create_task(self._collect(output, echo))
                await self._send_unless_refused()
        finally:
            self._budget.backlogs.discard(self._backlog)

    async def _collect(self, output: asyncio.StreamReader, echo: Echo) -> None:
        while data := await output.read(65536):
            await self._wait_for_room()
            if not self._refused:
                self._backlog.add(data)
                self._budget.enforce()
                self._written.set()
                if self._is_worth_a_chunk():
                    self._urgent.set()
            await echo(data)
        self._closed = True
        self._written.set()
        self._urgent.set()

    async def _wait_for_room(self) -> None:
        """A task that outruns a working API is slowed down. One whose API has stalled is not."""
        while not (self._stalled or self.problem) and self._budget.should_slow(self._backlog):
            self._shipped.clear()
            await _within(_STALL_SECONDS, self._shipped)
            self._stalled = not self._shipped.is_set()

    def _is_worth_a_chunk(self) -> bool:
        return self._closed or self._backlog.waiting >= min(CHUNK_BYTES, self._backlog.limit)

    async def _send_unless_refused(self) -> None:
        try:
            await retrying(self._sign_in, on_outage=self._note_outage)
            await self._send_all()
        except AttemptlogError as refusal:
            self.problem, self._refused = str(refusal), True
            self._backlog.cut(0)

    async def _send_all(self) -> None:
        backlog, began, offset, last = self._backlog, time.monotonic(), 0, False
        while not last:
            await _within(_LONGEST_SILENCE, self._written)
            # Each chunk is an object, so a long task ships less often.
            await _within(min(5.0, 0.1 + (time.monotonic() - began) / 30), self._urgent)
            backlog.take(self._budget.chunk_size())
            last = self._closed and backlog.is_empty
            if not (last and offset == 0 and await self._is_stored_whole(backlog.sending)):
                await retrying(partial(self._send, offset, last), on_outage=self._note_outage)
            offset += len(backlog.sending)
            backlog.sending, self.problem, self._stalled = b"", None, False
            self._shipped.set()
            if not self._is_worth_a_chunk():
                self._urgent.clear()
                if backlog.is_empty:
                    self._written.clear()

    async def _is_stored_whole(self, log: bytes) -> bool:
        return self._store_whole is not None and len(log) <= SHORT_LOG_BYTES and await self._store_whole(log)

    async def _sign_in(self) -> None:
        if self._task is not None and self._token is None:
            attempt = {"task": asdict(self._task), "attempt_id": str(self._attempt_id), "dispatch": self._dispatch}
            minted = await self._api.request("POST", "/v1/attempt-tokens", json=attempt | {"lifetime": TOKEN_SECONDS})
            self._token = minted.json()["token"]

    async def _send(self, offset: int, last: bool) -> None:
        path = f"/v1/logs/{self._attempt_id}/{self._dispatch}/{offset}"
        put = partial(self._api.request, "PUT", path, content=self._backlog.sending, params={"last": last})
        if self._token is not None:
            # Refused after a change of key, or by an earlier release. The worker's own token may still do.
            with suppress(NotAllowed):
                answer = await put(headers={"Authorization": f"Bearer {self._token}"})
                self._token = answer.headers.get("Refreshed-API-Token", self._token)
                return
        await put()
        self._token = None

    def _note_outage(self, outage: Unavailable) -> None:
        self.problem = str(outage)


async def _within(seconds: float, event: asyncio.Event) -> None:
    if not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
