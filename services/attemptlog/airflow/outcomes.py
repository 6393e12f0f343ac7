"""What to record, and what to tell the scheduler, once a try has no process left."""

from typing import Any

from attemptlog.airflow.oversight import is_news
from attemptlog.airflow.records import Database, Job, News, Standing, Try
from attemptlog.client.client import Client
from attemptlog.client.views import TaskView
from attemptlog_events.vocabulary import StateName

_UNSETTLED = ("deferred", "awaiting_input", "up_for_reschedule")


async def conclude(client: Client, job: Job, standing: Standing | None, *, is_live: bool) -> News:
    """`standing` must be read after the dispatch ended. It is None for a callback or a connection test."""
    theirs = job.theirs
    if standing is None:
        row = await client.task(theirs.task, fresh=True)
        await client.send(theirs.observation(state := _one_off_outcome(row)))
        return News(job, "success" if state == "success" else "failed", row.error)
    if not job.dispatched:
        return _event(job, standing, "its scheduler has gone, and attemptlog has no process for it")
    if is_live and is_news(standing.state, job.observed):
        await client.send(theirs.observation(standing.state))
    error = (await client.task(theirs.task)).error if standing.wanted and is_live else None
    return _event(job, standing, error or "its process has gone without reporting to Airflow")


def _event(job: Job, standing: Standing, why: str) -> News:
    if standing.state == "restarting":
        # This is what completes a clear.
        return News(job, "success")
    # Any other event could come late, and fail a try that has since been rescheduled or resumed.
    return News(job, "failed", why) if standing.wanted else News(job, "gone")


def failures_decided(database: Database, failing: set[Try]) -> list[dict[str, Any]]:
    """Observations of what Airflow made of tries whose process went without a word. Those leave `failing`."""
    decided = {it: standing for it, standing in database.standings(failing).items() if not standing.wanted}
    news = {it: standing.state for it, standing in decided.items() if standing.known and is_news(standing.state, None)}
    failing.difference_update(decided)
    return [it.observation(state) for it, state in news.items()]


async def unsettled_decided(client: Client, database: Database) -> list[dict[str, Any]]:
    """Outcomes that no process brings, such as a trigger's, and those that came while no scheduler ran."""
    unsettled = client.tasks(state=_UNSETTLED, fresh=False)
    rows = {Try.of(it.task, it.external): it async for it in unsettled if it.external}
    standings = database.standings([it for it in rows if not it.is_one_off])
    states = {it: standing.state for it, standing in standings.items() if standing.known}
    states |= {it: _one_off_outcome(row) for it, row in rows.items() if it.is_one_off}
    return [it.observation(state) for it, state in states.items() if is_news(state, rows[it].observed)]


def _one_off_outcome(row: TaskView) -> StateName:
    """Unlike a task's, it shows in the exit status."""
    return "success" if row.state in ("awaiting_input", "success") and row.start_date is not None else "failed"
