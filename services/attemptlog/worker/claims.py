"""What an executor says to the /v1 routes: that it is alive, that it takes an attempt, and that a process has gone."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass
from os import getpid
from typing import Any, TypeVar
from uuid import UUID

from attemptlog.base.aio import task_group
from attemptlog.base.errors import AttemptlogError, Unavailable
from attemptlog.client.http import ApiClient
from attemptlog.client.outgoing import prepare
from attemptlog_events.records import Decision
from attemptlog_events.task import Task

T = TypeVar("T")
RETRY_SECONDS = 0.5
_PRESENCE_SECONDS = 30


@dataclass(frozen=True)
class Claim:
    """One dispatch of an attempt, which is ours alone to run."""

    task: Task
    attempt_id: UUID
    try_number: int
    dispatch: int

    def __str__(self) -> str:
        return f"{self.task} try {self.try_number}"

    @property
    def variables(self) -> dict[str, str]:
        identity = asdict(self.task) | {it: getattr(self, it) for it in ("attempt_id", "try_number", "dispatch")}
        return {f"ATTEMPTLOG_{name.upper()}": str(value) for name, value in identity.items()}


async def persistently(call: Callable[[], Awaitable[T]]) -> T:
    """Rides out an outage of any length."""
    while True:
        with suppress(Unavailable):
            return await call()
        await asyncio.sleep(RETRY_SECONDS)


class Executor:
    def __init__(self, api: ApiClient) -> None:
        self.api = api
        self.name = f"{socket.gethostname()}:{getpid()}:{secrets.token_hex(4)}"

    @asynccontextmanager
    async def present(self) -> AsyncIterator[None]:
        """Raises Unavailable if the first announcement does not get through."""

        async def keep_announcing() -> None:
            while True:
                await asyncio.sleep(_PRESENCE_SECONDS / 3)
                # Running tasks go on even if our token has expired, since they have their own.
                with suppress(AttemptlogError):
                    await persistently(self.announce)

        await self.announce()
        async with task_group() as group:
            announcing = group.create_task(keep_announcing())
            yield
            announcing.cancel()

    async def announce(self) -> None:
        await self.api.request("PUT", "/v1/executors", json={"name": self.name, "timeout": _PRESENCE_SECONDS})

    async def decide(self, kind: str, task: Task, **fields: Any) -> Decision:
        command = prepare({"type": kind, "task": asdict(task), **fields})
        return await persistently(lambda: self.api.send(command))

    async def claim(self, task: Task, attempt_id: UUID, dispatch: int) -> Claim | None:
        """None if another executor was first, or the attempt has moved on."""
        decision = await self.decide("queue", task, attempt_id=attempt_id, dispatch=dispatch, executor=self.name)
        live = decision.live
        # The answer to a resend is `duplicate`, by when the attempt may have been queued again for someone else.
        if (
            live
            and decision.accepted
            and (live.attempt_id, live.dispatch, live.state) == (attempt_id, dispatch + 1, "queued")
        ):
            return Claim(task, attempt_id, live.try_number, live.dispatch)
        return None

    async def attempt_token(self, claim: Claim) -> str:
        body = {"task": asdict(claim.task), "attempt_id": str(claim.attempt_id), "dispatch": claim.dispatch}
        return str((await self.api.request("POST", "/v1/attempt-tokens", json=body)).json()["token"])

    async def report_gone(self, claim: Claim, error: str | None, *, started: bool = True) -> Decision:
        guards = {"attempt_id": claim.attempt_id, "dispatch": claim.dispatch}
        state = "success" if error is None else "failed"
        return await self.decide("executor-event", claim.task, **guards, state=state, started=started, error=error)
