"""Telling what happens to a task as it happens: the writer's decisions and the job's output, in order of time."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime

from attemptlog.cli.output import printable
from attemptlog.client.client import Client
from attemptlog_events.records import Decision, LiveAttempt
from attemptlog_events.task import Task

_POLL_SECONDS = 0.1


class Narrator:
    def __init__(self, client: Client) -> None:
        self.state: str | None = None
        self.job_output = ""
        self._client = client
        self._refusal_told = False
        self._began = datetime.now(UTC)
        self._untold: list[tuple[datetime, str, str]] = []
        self._decisions_seen = 0

    def begin(self, title: str) -> None:
        print(f"\n{title}\n", flush=True)
        self.state, self.job_output, self._decisions_seen, self._began = None, "", 0, datetime.now(UTC)

    async def hear_job(self, data: bytes) -> None:
        text = data.decode(errors="replace")
        self.job_output += text
        self._untold += [(datetime.now(UTC), "job output", f"| {line}") for line in text.splitlines()]

    async def follow(self, task: Task, until: Callable[[], bool]) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            # Output that arrives later may come after a decision that this answer lacks.
            asked_at = datetime.now(UTC)
            decisions = [it async for it in self._client.decisions(task, fresh=True)]
            for decision in decisions[self._decisions_seen :]:
                self._hear_decision(decision)
            self._decisions_seen = len(decisions)
            self._tell(datetime.now(UTC) if until() else asked_at)
            if until():
                return

    def _hear_decision(self, decision: Decision) -> None:
        if decision.live is None or decision.type == "log-digest":
            return
        self.state = decision.live.state
        if decision.outcome == "applied":
            self._untold.append((decision.at, str(decision.type), _change(decision, decision.live)))
        elif decision.type == "heartbeat" and not self._refusal_told:
            text = "refused, which tells the supervisor to stop the job; no replacement exists yet"
            self._untold.append((decision.at, decision.type, text))
        self._refusal_told = decision.type == "heartbeat"

    def _tell(self, up_to: datetime) -> None:
        self._untold.sort(key=lambda line: line[0])
        while self._untold and self._untold[0][0] <= up_to:
            at, source, text = self._untold.pop(0)
            print(printable(f"  {max(0, (at - self._began).total_seconds()):5.2f} s  {source:<11} {text}"), flush=True)


def _change(decision: Decision, live: LiveAttempt) -> str:
    text = f"try {live.try_number} (..{live.attempt_id.hex[-6:]}) is {live.state or 'null'}"
    if (old := decision.archived) is None:
        return text
    return f"try {old.try_number} (..{old.attempt_id.hex[-6:]}) is archived on {old.stop_evidence}, and {text}"
