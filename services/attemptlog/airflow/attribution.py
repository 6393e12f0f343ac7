"""Recording who cleared or marked a try. No executor hears of that, so it is pieced together from the database."""

from datetime import UTC, datetime, timedelta
from typing import Any

from attemptlog.airflow.deeds import EVENTS, Deed, deed_in
from attemptlog.airflow.records import Database, Standing, Try
from attemptlog.client.client import Client
from attemptlog_events import limits

# Airflow logs a request before it carries it out.
_TAKES_EFFECT_WITHIN = timedelta(seconds=60)
# For what was done while no scheduler ran.
_LOOK_BACK = timedelta(minutes=10)


class Attribution:
    def __init__(self, client: Client, database: Database) -> None:
        self._client = client
        self._database = database
        self._since = datetime.now(UTC) - _LOOK_BACK
        self._settled: set[int] = set()
        # The row that each change was put down to, so that an earlier request which failed cannot claim it too.
        self._credited: dict[tuple[Try, str, str | None], int] = {}

    async def find(self) -> list[dict[str, Any]]:
        """The observations to send, oldest first. Each is given once."""
        now = datetime.now(UTC)
        rows = {row.id: row for row in self._database.log_rows(EVENTS, self._since)}
        self._settled &= rows.keys()
        self._credited = {change: row for change, row in self._credited.items() if row in rows}
        commands: list[dict[str, Any]] = []
        settled, credited = set(), dict(self._credited)
        for row_id in sorted(rows.keys() - self._settled, reverse=True):
            if (deed := deed_in(rows[row_id])) is None:
                settled.add(row_id)
                continue
            for theirs, standing in (await self._touched_by(deed)).items():
                if credited.get(change := (theirs, deed.action, deed.state), 0) < row_id:
                    credited[change] = row_id
                    settled.add(row_id)
                    commands.append(_observation(deed, theirs, standing))
        self._settled |= settled
        self._credited, self._since = credited, now - _TAKES_EFFECT_WITHIN
        return commands[::-1]

    async def _touched_by(self, deed: Deed) -> dict[Try, Standing]:
        dag_id, at = str(deed.row.dag_id), deed.row.at
        tries = [
            Try.of(row.task, row.external)
            for run_id in self._database.changed_runs(dag_id, at)
            if deed.run_id in (None, run_id)
            async for row in self._client.tasks(dag_id=dag_id, run_id=run_id, fresh=False)
            if row.external and deed.covers(row.task) and (row.queued_at is None or row.queued_at <= at)
        ]
        return {it: standing for it, standing in self._database.standings(tries).items() if deed.explains(standing)}


def _observation(deed: Deed, theirs: Try, standing: Standing) -> dict[str, Any]:
    return theirs.observation(
        standing.state,
        # The same from every scheduler, so that it is recorded once.
        command_id=f"airflow-log-{deed.row.id}-{theirs.id}",
        action=deed.action,
        by=_fitted(deed.row.owner, limits.NAME_CHARACTERS),
        note=_fitted(deed.note, limits.TEXT_CHARACTERS),
    )


def _fitted(text: str | None, length: int) -> str | None:
    return (text or "").replace("\0", "").encode(errors="replace").decode()[:length] or None
