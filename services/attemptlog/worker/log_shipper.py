"""Sending a process's output to the API as it is written."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from uuid import UUID

from attemptlog.base.errors import AttemptlogError
from attemptlog.client.http import ApiClient
from attemptlog.task_logs.store import CHUNK_BYTES

BACKLOG_BYTES = 64 * 1024 * 1024
_STALL_SECONDS = 1.0
_RETRY_SECONDS = 0.5
Echo = Callable[[bytes], Awaitable[None]]


class LogShipper:
    """Keeps up to `backlog` bytes through an outage. What does not fit is dropped, and the log says how much."""

    def __init__(self, api: ApiClient, attempt_id: UUID, dispatch: int, backlog: int = BACKLOG_BYTES) -> None:
        self.problem: str | None = None
        self._api = api
        self._path = f"/v1/logs/{attempt_id}/{dispatch}"
        self._backlog = backlog
        self._unsent = bytearray()
        self._dropped = 0
        self._closed = False
        self._written, self._urgent, self._shipped = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def ship(self, output: asyncio.StreamReader, echo: Echo) -> None:
        """Returns when the output has ended and all of it is stored."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._collect(output, echo))
            group.create_task(self._send_all())

    async def _collect(self, output: asyncio.StreamReader, echo: Echo) -> None:
        while data := await output.read(65536):
            if await self._has_room():
                self._append(data)
            else:
                self._dropped += len(data)
            await echo(data)
        self._closed = True
        self._append(b"")

    async def _has_room(self) -> bool:
        """A task that outruns a working API is slowed down. One whose API has stalled is not."""
        if len(self._unsent) >= self._backlog and not self._dropped:
            self._shipped.clear()
            await _within(_STALL_SECONDS, self._shipped)
        return len(self._unsent) < self._backlog

    def _append(self, data: bytes) -> None:
        if self._dropped:
            self._unsent += b"\n[attemptlog: %d bytes were dropped while logs could not be stored]\n" % self._dropped
            self._dropped = 0
        self._unsent += data
        self._written.set()
        if self._closed or len(self._unsent) >= min(CHUNK_BYTES, self._backlog):
            self._urgent.set()

    async def _send_all(self) -> None:
        began, offset, last = time.monotonic(), 0, False
        while not last:
            await self._written.wait()
            # Each chunk is an object, so a long task ships less often.
            await _within(min(5.0, 0.1 + (time.monotonic() - began) / 30), self._urgent)
            chunk = bytes(self._unsent[:CHUNK_BYTES])
            last = self._closed and len(chunk) == len(self._unsent)
            await self._send(offset, chunk, last)
            offset += len(chunk)
            del self._unsent[: len(chunk)]
            self._shipped.set()
            if not self._closed and len(self._unsent) < CHUNK_BYTES:
                self._urgent.clear()
                if not self._unsent:
                    self._written.clear()

    async def _send(self, offset: int, chunk: bytes, last: bool) -> None:
        while True:
            try:
                await self._api.request("PUT", f"{self._path}/{offset}", content=chunk, params={"last": last})
            except AttemptlogError as error:
                self.problem = str(error)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self.problem = None
                return


async def _within(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
