"""Asking the API for attempts that this worker would take."""

import time
from collections.abc import Collection
from typing import Any
from uuid import UUID

import msgspec

from attemptlog.client.admission import Allowed
from attemptlog.client.client import Client
from attemptlog.client.runs import Run, read_run
from attemptlog_events.task import Task

_MOST = 100
# Not for good, because the task can be submitted again with another `run`.
_DECLINE_SECONDS = 30


class Offer(msgspec.Struct, frozen=True):
    task: Task
    attempt_id: UUID
    dispatch: int
    run: object
    partition: int | None = None


class Offers:
    def __init__(self, client: Client, allowed: Allowed, queues: Collection[str]) -> None:
        self._client = client
        self._allowed = allowed
        self._declined: dict[UUID, float] = {}
        fields = [name for name in Run.__struct_fields__ if name not in ("cwd", "env")]
        limited = [f"cwd={glob.rstrip('/')}*" for glob in allowed.cwd] + [f"env={glob}" for glob in allowed.env]
        self._query: dict[str, Any] = {"allow": allowed.patterns, "queue": list(queues), "only": fields + limited}
        if allowed.workloads:
            self._query["has"] = "workload"

    async def next(self, wanted: int, wait: float, unanswered: Collection[Offer]) -> list[Offer]:
        """In the order in which to claim them. None comes from a partition that has left us without an answer."""
        now = time.monotonic()
        self._declined = {it: until for it, until in self._declined.items() if until > now}
        skipped = [*(it.attempt_id for it in unanswered), *self._declined][:_MOST]
        query = self._query | {
            "limit": _MOST if self._declined else min(wanted, _MOST),
            "wait": wait,
            "skip": list(map(str, skipped)),
            "skip_partition": list({it.partition for it in unanswered} - {None}),
        }
        offers = msgspec.convert((await self._client.api.get("/v1/claimable", query))["attempts"], list[Offer])
        claiming = {it.attempt_id for it in unanswered}
        return [it for it in offers if it.attempt_id not in claiming and self._is_admitted(it)][:wanted]

    def _is_admitted(self, offer: Offer) -> bool:
        """What we execute is our decision, so the API's filtering is not taken on trust."""
        if (run := read_run(offer.run)) is not None and self._allowed.admits(run):
            return True
        self._declined[offer.attempt_id] = time.monotonic() + _DECLINE_SECONDS
        return False
