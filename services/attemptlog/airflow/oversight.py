"""Comparing a task's open dispatches with what Airflow wants. Each command is guarded, so any scheduler may."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from attemptlog.airflow.records import Standing, Try
from attemptlog.client.dispatches import DispatchView
from attemptlog_events.vocabulary import StateName


def is_news(state: StateName, observed: StateName | None) -> bool:
    """That a try is on its way, or running, we know by ourselves."""
    return state not in (observed, "scheduled", "queued", "running")


class Oversight:
    def __init__(self, drain: float) -> None:
        self._drain = drain
        self._unwanted_since: dict[str, float] = {}

    def keep_only(self, open_dispatches: Collection[str]) -> None:
        self._unwanted_since = {it: since for it, since in self._unwanted_since.items() if it in open_dispatches}

    def commands(
        self, line: Sequence[DispatchView], standings: Mapping[Try, Standing], own: Collection[str], now: float
    ) -> Iterator[dict[str, Any]]:
        """`line` is one task's dispatches in the order of their turns, and `own` has the ids of this scheduler's."""
        tries = [Try.of(view.task, view.external) for view in line]
        # Tries of which the database knows nothing may be another Airflow's.
        if not any(view.id in own or standings[it].known for view, it in zip(line, tries, strict=True)):
            return
        for view, theirs in zip(line, tries, strict=True):
            standing = standings[theirs]
            if view.phase != "waiting" and is_news(standing.state, view.observed):
                yield theirs.observation(standing.state)
            if not view.held:
                if not standing.wanted:
                    yield theirs.command("withdraw", workload=view.id, note=f"Airflow has it as {standing.state}")
            # After a deferral or a reschedule the same try is queued again, but not for this process.
            elif standing.wanted and not (standing.state == "queued" and tries.count(theirs) > 1):
                self._unwanted_since.pop(view.id, None)
            elif now - self._unwanted_since.setdefault(view.id, now) >= self._drain and view.phase == "running":
                note = f"Airflow has had no use for its process for {self._drain:g} s"
                yield theirs.command("stop", attempt_id=view.attempt_id, dispatch=view.dispatch, note=note)
