"""Fetching a try's log from attemptlog, in the form that Airflow's UI takes."""

import json
from uuid import UUID

from attemptlog.base.errors import NotFound
from attemptlog.client.sync import SyncClient
from attemptlog_events.task import Task


def read_try_log(client: SyncClient, task: Task, their_id: UUID, their_try: int) -> list[str]:
    """Raises NotFound for a try that was never dispatched."""
    try:
        place = client.find_attempt(their_id, their_try)
        task, number = place.task, place.try_number
    except NotFound:
        # In 3.3 a try's row gets a new UUID as soon as it is cleared, or fails with a retry left.
        numbers = [it.try_number for it in client.tries(task) if it.external and it.external.try_number == their_try]
        if not numbers:
            raise
        number = numbers[-1]
    return arranged("".join(client.logs(task, number)))


def arranged(text: str) -> list[str]:
    """The task's own lines keep their places, which is how Airflow drops those that it also finds in a local file."""
    lines = [line for line in text.split("\n") if line.strip()]
    others = (json.dumps({"event": it, "logger": "attemptlog"}) for it in lines if not it.startswith("{"))
    return [*(it for it in lines if it.startswith("{")), *others]
