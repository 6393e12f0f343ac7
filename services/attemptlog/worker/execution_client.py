"""The supervisor's side of the Execution API, for one attempt."""

import asyncio
import getpass
import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

from msgspec import DecodeError, structs
from msgspec.json import encode as _encode

from attemptlog.base.errors import AttemptlogError, NotAllowed, Unavailable
from attemptlog.worker.claims import Claim, Executor
from attemptlog_events import limits
from attemptlog_events.records import Decision

_VERSION = "2026-12-01"
REQUEST_SECONDS = 5.0


class _TokenRefused(Unavailable):
    pass


@dataclass(frozen=True)
class Answer:
    status: int
    body: Any

    @property
    def accepted(self) -> bool:
        return self.status < 300

    @property
    def reason(self) -> str:
        return self._detail("reason")

    @property
    def message(self) -> str:
        return self._detail("message")

    def _detail(self, name: str) -> str:
        detail = self.body.get("detail") if isinstance(self.body, dict) else None
        return str(detail.get(name) if isinstance(detail, dict) else detail or self.status)


class ExecutionClient:
    """A heartbeat that gets no verdict raises Unavailable. The other calls are sent again until they have one."""

    def __init__(self, executor: Executor, claim: Claim) -> None:
        # Known from the start on. Until it has passed, a report is worth keeping for a new token.
        self.heartbeat_timeout = 0.0
        self._executor = executor
        self._claim = claim
        self._token = claim.token
        self._owner: dict[str, Any] = {}

    async def sign_in(self) -> None:
        await self._executor.patiently(self._own_token)

    async def start(self, pid: int) -> Answer:
        self._owner = {"hostname": socket.gethostname(), "pid": pid}
        body = {"state": "running", "unixname": _user_name(), "start_date": datetime.now(UTC), "owner_only": True}
        answer = await self._together({"type": "start", "owner_only": True})
        answer = answer or await self._insist("PATCH", "run", _encode(body | self._owner))
        if answer.accepted:
            self.heartbeat_timeout = answer.body["heartbeat_timeout"]
        return answer

    @property
    def shared_heartbeat(self) -> dict[str, Any] | None:
        """What to send for it among those of other attempts. None while it needs a new token."""
        return None if self._token is None else self._owner | {"token": self._token}

    async def heartbeat(self, timeout: float = REQUEST_SECONDS) -> Answer:
        try:
            # A token can expire between two heartbeats that are far apart, and the task may be waiting to be stopped.
            with suppress(_TokenRefused):
                return await self._call("PUT", "heartbeat", _encode(self._owner), timeout)
            return await self._call("PUT", "heartbeat", _encode(self._owner), timeout)
        except NotAllowed as error:
            raise Unavailable(str(error)) from None

    async def last_heartbeat(self) -> Answer:
        return await self._insist("PUT", "heartbeat", _encode(self._owner))

    async def store_result(self, value: bytes) -> Answer:
        return await self._insist("PUT", "result", value)

    async def report(self, state: str, ended_at: datetime, error: str | None = None) -> Answer:
        body = {"state": state, "end_date": ended_at} | ({"retry_reason": error} if error else {})
        finish = {"type": "finish", "state": state, "end_date": ended_at}
        # The route cuts an error down to what can be stored.
        is_storable = error is None or (error.isprintable() and len(error) <= limits.TEXT_CHARACTERS)
        answer = await self._together(finish | {"error": error} if error else finish) if is_storable else None
        return answer or await self._insist("PATCH", "state", _encode(body | self._owner))

    async def _together(self, command: dict[str, Any]) -> Answer | None:
        """In a list with other attempts' commands, and so under the worker's token. None if that gave no decision."""
        claim = self._claim
        command |= {"task": claim.task, "attempt_id": claim.attempt_id, "dispatch": claim.dispatch} | self._owner
        # An API that gives no token may be too old for some of the fields.
        if claim.token is not None:
            with suppress(AttemptlogError, TimeoutError, DecodeError):
                async with asyncio.timeout(REQUEST_SECONDS):
                    return _as_answer(await self._executor.commands.decide(command, claim.partition))
        return None

    async def _insist(self, method: str, route: str, body: bytes) -> Answer:
        return await self._executor.patiently(lambda: self._call(method, route, body), self.heartbeat_timeout)

    async def _own_token(self) -> str:
        self._token = self._token or await self._executor.attempt_token(self._claim)
        return self._token

    async def _call(self, method: str, route: str, body: bytes, timeout: float = REQUEST_SECONDS) -> Answer:
        path = f"/execution/task-instances/{self._claim.attempt_id}/{route}"
        try:
            async with asyncio.timeout(timeout):
                headers = {"Authorization": f"Bearer {await self._own_token()}", "Airflow-API-Version": _VERSION}
                response = await self._executor.client.api.exchange(method, path, content=body, headers=headers)
        except TimeoutError:
            raise Unavailable(f"{route} got no answer within {timeout:g} s") from None
        self._token = response.headers.get("Refreshed-API-Token", self._token)
        if response.status_code in (401, 403):
            # It expired during an outage, or the key has changed.
            self._token = None
            raise _TokenRefused(f"{route} needs a new token")
        try:
            return Answer(response.status_code, response.json() if response.content else None)
        except ValueError:
            raise Unavailable(f"the answer to {route} was damaged") from None


def _as_answer(decision: Decision) -> Answer:
    """As much of what the Execution API would say as a supervisor reads."""
    if not decision.accepted:
        reason = "not_found" if decision.reason == "archived" else decision.reason
        return Answer(409, {"detail": {"reason": reason, "message": decision.message}})
    context = {} if decision.context is None else structs.asdict(decision.context)
    return Answer(200, context | {"heartbeat_timeout": decision.heartbeat_timeout})


@cache
def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())
