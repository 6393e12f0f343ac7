"""Telling what happens to a task as it happens: the writer's decisions and the job's output, in order of time."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from attemptlog.cli.output import printable, state_in
from attemptlog.client.http import ApiClient, task_query
from attemptlog_events.task import Task

_POLL_SECONDS = 0.1


class Narrator:
    def __init__(self, api: ApiClient) -> None:
        self.live: dict[str, Any] = {}
        self.job_output = ""
        self._api = api
        self._began = datetime.now(UTC)
        self._untold: list[tuple[datetime, str, str]] = []
        self._decisions_seen = 0

    def begin(self, title: str) -> None:
        print(f"\n{title}\n", flush=True)
        self.live, self.job_output, self._decisions_seen, self._began = {}, "", 0, datetime.now(UTC)

    async def hear_job(self, data: bytes) -> None:
        text = data.decode(errors="replace")
        self.job_output += text
        self._untold += [(datetime.now(UTC), "job output", f"| {line}") for line in text.splitlines()]

    async def follow(self, task: Task, until: Callable[[], bool]) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            # Output that arrives later may come after a decision that this answer lacks.
            asked_at = datetime.now(UTC)
            page = await self._api.get("/v1/decisions", task_query(task) | {"fresh": True, "limit": 1000})
            for decision in page["decisions"][self._decisions_seen :]:
                self._hear_decision(decision)
            self._decisions_seen = len(page["decisions"])
            self._tell(datetime.now(UTC) if until() else asked_at)
            if until():
                return

    def _hear_decision(self, decision: dict[str, Any]) -> None:
        before, self.live = self.live, decision["live"]
        if decision["outcome"] == "applied":
            text = _change(decision)
        elif decision["type"] == "heartbeat" and not before.get("refused"):
            text = "refused, which tells the supervisor to stop the job; no replacement exists yet"
        else:
            text = None
        self.live["refused"] = decision["type"] == "heartbeat"
        if text is not None:
            self._untold.append((datetime.fromisoformat(decision["at"]), decision["type"], text))

    def _tell(self, up_to: datetime) -> None:
        self._untold.sort(key=lambda line: line[0])
        while self._untold and self._untold[0][0] <= up_to:
            at, source, text = self._untold.pop(0)
            print(printable(f"  {max(0, (at - self._began).total_seconds()):5.2f} s  {source:<11} {text}"), flush=True)


def _change(decision: dict[str, Any]) -> str:
    live, old = decision["live"], decision["archived"]
    text = f"try {live['try_number']} (..{live['attempt_id'][-6:]}) is {state_in(live)}"
    if old is None:
        return text
    archived = f"try {old['try_number']} (..{old['attempt_id'][-6:]}) is archived on {old['stop_evidence']}"
    return f"{archived}, and {text}"
