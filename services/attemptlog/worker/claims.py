"""What an executor says to the /v1 routes: that it is alive, that it takes an attempt, and that a process has gone."""

import asyncio
import math
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from os import getpid
from typing import Any, TypeVar
from uuid import UUID

from attemptlog.base.aio import task_group
from attemptlog.base.errors import AttemptlogError, NotAllowed, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.client.client import Client
from attemptlog.client.dispatches import fingerprint
from attemptlog.client.http import task_query
from attemptlog.client.outgoing import prepare
from attemptlog.client.workers import Capacity
from attemptlog.worker.courier import Commands
from attemptlog_events.events import AttemptQueued
from attemptlog_events.records import Decision
from attemptlog_events.task import Task

T = TypeVar("T")
_PRESENCE_SECONDS = 30
_FAREWELL_SECONDS = 2


@dataclass(frozen=True)
class Claim:
    """One dispatch of an attempt, which is ours alone to run."""

    task: Task
    attempt_id: UUID
    try_number: int
    dispatch: int
    # What the stream says that this dispatch executes, which may be newer than what was offered.
    run: object = field(default=None, compare=False)
    # Both come with an offer, unless the API is of an earlier release.
    partition: int | None = field(default=None, compare=False)
    token: str | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.task} try {self.try_number}"

    @property
    def variables(self) -> dict[str, str]:
        identity = task_query(self.task) | {it: getattr(self, it) for it in ("attempt_id", "try_number", "dispatch")}
        return {f"ATTEMPTLOG_{name.upper()}": str(value) for name, value in identity.items()}


@dataclass(frozen=True)
class Outcome:
    """How a dispatch ended, as an executor event would say it."""

    error: str | None
    started: bool = True
    # None if no process ran.
    exit_status: int | None = None
    # For how long the service may go on waiting for this news. 0 if it has it already.
    awaited_for: float = 0
    # Whether the service has accepted the supervisor's own report, after which an executor event changes nothing.
    reported: bool = False


class Executor:
    """With `awaits_token`, somebody is expected to replace a token that is refused, however long that takes."""

    def __init__(self, client: Client, *, awaits_token: bool = False) -> None:
        self.client = client
        self.commands = Commands(client.api)
        self.awaits_token = awaits_token
        self.name = f"{socket.gethostname()}:{getpid()}:{secrets.token_hex(4)}"
        self.claim_key = secrets.token_hex(32)
        self.capacity = Capacity(queues=[], slots=1)

    def bind_name_to_key(self) -> None:
        """Before the first claim, so that the mailbox can tell us from whoever has only read our name."""
        self.name = f"{self.name.rpartition(':')[0]}:{fingerprint(self.claim_key)}"

    async def patiently(self, call: Callable[[], Awaitable[T]], token_patience: float = 0) -> T:
        """Waits out an outage of any length, and waits so many seconds for a token in place of a refused one."""

        async def with_a_good_token() -> T:
            try:
                return await retrying(call)
            except NotAllowed as error:
                raise Unavailable(f"its token is refused: {error}") from None

        if patience := math.inf if self.awaits_token else token_patience:
            return await retrying(with_a_good_token, patience=patience)
        return await retrying(call)

    @asynccontextmanager
    async def present(self) -> AsyncIterator[None]:
        """Repeats the announcement that the caller has made, and withdraws it after an orderly end."""

        async def keep_announcing() -> None:
            while True:
                await asyncio.sleep(_PRESENCE_SECONDS / 3)
                # Running tasks go on even if our token has expired, since they have their own.
                with suppress(AttemptlogError):
                    await retrying(self.announce)

        async with task_group() as group:
            announcing = group.create_task(keep_announcing())
            yield
            announcing.cancel()
        await self.announce_briefly(timeout=0)

    async def announce(self, timeout: float = _PRESENCE_SECONDS) -> None:
        body = {"name": self.name, "timeout": timeout, "capacity": self.capacity.model_dump()}
        await self.client.api.request("PUT", "/v1/executors", json=body)

    async def announce_briefly(self, timeout: float = _PRESENCE_SECONDS) -> None:
        """For news that is not worth waiting out an outage."""
        with suppress(AttemptlogError, TimeoutError):
            await asyncio.wait_for(self.announce(timeout), _FAREWELL_SECONDS)

    async def decide(self, kind: str, task: Task, *, token_patience: float = 0, **fields: Any) -> Decision:
        command = prepare({"type": kind, "task": asdict(task), **fields})
        return await self.patiently(lambda: self.client.send(command), token_patience)

    async def claim(
        self, task: Task, attempt_id: UUID, dispatch: int, partition: int | None = None, token: str | None = None
    ) -> Claim | None:
        """None if another executor was first, or the attempt has moved on."""
        guards = {"task": task, "attempt_id": attempt_id, "dispatch": dispatch}
        queue = {"type": "queue", **guards, "executor": self.name, "command_id": secrets.token_hex(16)}
        decision = await self.patiently(lambda: self.commands.decide(queue, partition))
        live, ours = decision.live, (attempt_id, dispatch + 1, "queued")
        # The answer to a resend is `duplicate`, by when the attempt may have been queued again for someone else.
        if not (live and decision.accepted and (live.attempt_id, live.dispatch, live.state) == ours):
            return None
        claim = partial(Claim, task, attempt_id, live.try_number, live.dispatch, partition=partition, token=token)
        if queued := [event for event in decision.events if isinstance(event, AttemptQueued)]:
            return claim(queued[0].run)
        row = await self.patiently(lambda: self.client.task(task, fresh=True))
        is_ours = (row.attempt_id, row.dispatch, row.state) == ours
        return claim(row.run) if is_ours else None

    async def attempt_token(self, claim: Claim) -> str:
        body = {"task": asdict(claim.task), "attempt_id": str(claim.attempt_id), "dispatch": claim.dispatch}
        return str((await self.client.api.request("POST", "/v1/attempt-tokens", json=body)).json()["token"])

    async def report_gone(self, claim: Claim, outcome: Outcome) -> None:
        if outcome.reported:
            return
        await self.decide(
            "executor-event",
            claim.task,
            token_patience=outcome.awaited_for,
            attempt_id=claim.attempt_id,
            dispatch=claim.dispatch,
            state="success" if outcome.error is None else "failed",
            started=outcome.started,
            error=outcome.error,
        )
