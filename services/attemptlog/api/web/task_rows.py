"""A task as the list shows it: its live row, and what the row alone would give a false picture of."""

from collections.abc import Sequence

from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog.api.shared.takers import Takers
from attemptlog.api.web.interventions import Intervention, interventions_in
from attemptlog.client.views import TaskView
from attemptlog_events.state import TaskState
from attemptlog_events.vocabulary import FINISHED
from attemptlog_projections.try_decisions import marks_and_clears_since


class TaskRow(TaskView):
    # The mark that its outcome comes from.
    mark: Intervention | None
    # A sentence, if it is due and no live worker would take it.
    no_taker: str


async def task_rows(connection: AsyncConnection, states: Sequence[TaskState]) -> list[TaskRow]:
    # Our own mark sets the state at once. One made in Airflow comes before the verdict that does.
    finished = {it.task: (it.external and it.queued_at) or it.state_since for it in states if it.state in FINISHED}
    deeds = await marks_and_clears_since(connection, finished)
    takers = await Takers.alive(connection) if any(it.state == "scheduled" for it in states) else None
    rows = []
    for state in states:
        standing = interventions_in(state.try_number, deeds.get(state.task.key, ()))
        mark = next((it for it in standing if it.kind == "marked"), None)
        no_taker = takers.lack(state).strip() if takers and state.state == "scheduled" else ""
        rows.append(TaskRow(**dict(TaskView.of(state)), mark=mark, no_taker=no_taker))
    return rows
