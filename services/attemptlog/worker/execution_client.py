"""The supervisor's side of the Execution API, for one attempt."""

import asyncio
import getpass
import os
import socket
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import httpx

from attemptlog.base.errors import Unavailable
from attemptlog.worker.claims import Claim, Executor, persistently

_VERSION = "2026-12-01"
REQUEST_SECONDS = 5.0


@dataclass(frozen=True)
class Answer:
    status: int
    body: Any

    @property
    def accepted(self) -> bool:
        return self.status < 300

    @property
    def reason(self) -> str:
        detail = self.body.get("detail") if isinstance(self.body, dict) else None
        return str(detail.get("reason") if isinstance(detail, dict) else detail or self.status)


class ExecutionClient:
    """A call that gets no verdict raises Unavailable. `start` and `report` are sent again until they have one."""

    def __init__(self, executor: Executor, claim: Claim) -> None:
        self._executor = executor
        self._claim = claim
        self._token: str | None = None
        self._owner: dict[str, Any] = {}

    async def sign_in(self) -> str:
        self._token = self._token or await self._executor.attempt_token(self._claim)
        return self._token

    async def start(self, pid: int) -> Answer:
        self._owner = {"hostname": socket.gethostname(), "pid": pid}
        body = {"state": "running", "unixname": _user_name(), "start_date": datetime.now(UTC).isoformat()}
        return await persistently(lambda: self._call("PATCH", "run", body))

    async def heartbeat(self, timeout: float) -> Answer:
        return await self._call("PUT", "heartbeat", {}, timeout)

    async def report(self, state: str, ended_at: datetime, error: str | None = None) -> Answer:
        body = {"state": state, "end_date": ended_at.isoformat()} | ({"retry_reason": error} if error else {})
        return await persistently(lambda: self._call("PATCH", "state", body))

    async def _call(self, method: str, route: str, body: dict[str, Any], timeout: float = REQUEST_SECONDS) -> Answer:
        path = f"/execution/task-instances/{self._claim.attempt_id}/{route}"
        try:
            async with asyncio.timeout(timeout):
                headers = {"Authorization": f"Bearer {await self.sign_in()}", "Airflow-API-Version": _VERSION}
                response = await self._executor.api.http.request(method, path, json=body | self._owner, headers=headers)
            self._token = response.headers.get("Refreshed-API-Token", self._token)
            if response.status_code in (401, 403):
                # It expired during an outage, or the key has changed.
                self._token = None
            if not (response.is_success or response.status_code in (404, 409, 410, 422)):
                raise Unavailable(f"{route} was answered with {response.status_code}")
            return Answer(response.status_code, response.json() if response.content else None)
        except (httpx.RequestError, TimeoutError, ValueError) as error:
            raise Unavailable(f"{route} got no answer: {str(error) or type(error).__name__}") from None


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())
