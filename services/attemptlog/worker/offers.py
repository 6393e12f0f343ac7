"""Asking the API for attempts that this worker would take."""

import time
from collections import deque
from collections.abc import Collection
from typing import Any
from uuid import UUID

import msgspec

from attemptlog.client.admission import Allowed
from attemptlog.client.client import Client
from attemptlog.client.runs import Run, read_run
from attemptlog.worker.log_shipper import TOKEN_SECONDS
from attemptlog_events.task import Task

_MOST = 100
# Not for good, because the task can be submitted again with another `run`.
_DECLINE_SECONDS = 30
# For how long offers are kept for later, and so for how long a task of higher priority may go unnoticed.
_SPARE_SECONDS = 0.25


class Offer(msgspec.Struct, frozen=True):
    task: Task
    attempt_id: UUID
    dispatch: int
    run: object
    partition: int | None = None
    token: str | None = None


class Offers:
    def __init__(self, client: Client, allowed: Allowed, queues: Collection[str]) -> None:
        self._client = client
        self._allowed = allowed
        self._declined: dict[UUID, float] = {}
        self._spare: list[Offer] = []
        self._spare_until = 0.0
        self._taken_at: deque[float] = deque(maxlen=_MOST)
        fields = [name for name in Run.__struct_fields__ if name not in ("cwd", "env")]
        limited = [f"cwd={glob.rstrip('/')}*" for glob in allowed.cwd] + [f"env={glob}" for glob in allowed.env]
        self._query: dict[str, Any] = {"allow": allowed.patterns, "queue": list(queues), "only": fields + limited}
        if allowed.workloads:
            self._query["has"] = "workload"

    async def next(self, wanted: int, wait: float, unanswered: Collection[Offer]) -> list[Offer]:
        """In the order in which to claim them. None comes from a partition that has left us without an answer."""
        partitions, attempts = {it.partition for it in unanswered} - {None}, {it.attempt_id for it in unanswered}
        usable = [it for it in self._spare if it.partition not in partitions and it.attempt_id not in attempts]
        if not usable or time.monotonic() > self._spare_until:
            self.drop_spare()
            usable = await self._ask(wanted + self._lately_taken(), wait, attempts, partitions)
            self._spare_until = time.monotonic() + _SPARE_SECONDS
        taken, self._spare = usable[:wanted], usable[wanted:]
        self._taken_at.extend(time.monotonic() for _ in taken)
        return taken

    def drop_spare(self) -> None:
        """For when a claim was lost, since whoever won it was offered the same attempts."""
        self._spare = []

    def _lately_taken(self) -> int:
        """So many more are worth asking for, which is none unless the jobs are short."""
        since = time.monotonic() - _SPARE_SECONDS
        return sum(at > since for at in self._taken_at)

    async def _ask(self, most: int, wait: float, attempts: set[UUID], partitions: set[int | None]) -> list[Offer]:
        now = time.monotonic()
        self._declined = {it: until for it, until in self._declined.items() if until > now}
        query = self._query | {
            "limit": _MOST if self._declined else min(most, _MOST),
            "wait": wait,
            "tokens": TOKEN_SECONDS,
            "skip": [str(it) for it in (*attempts, *self._declined)][:_MOST],
            "skip_partition": list(partitions),
        }
        offers = msgspec.convert((await self._client.api.get("/v1/claimable", query))["attempts"], list[Offer])
        return [it for it in offers if it.attempt_id not in attempts and self._is_admitted(it)]

    def _is_admitted(self, offer: Offer) -> bool:
        """What we execute is our decision, so the API's filtering is not taken on trust."""
        if (run := read_run(offer.run)) is not None and self._allowed.admits(run):
            return True
        self._declined[offer.attempt_id] = time.monotonic() + _DECLINE_SECONDS
        return False
