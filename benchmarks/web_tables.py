"""Fills the tables for the web benchmark with SQL, since deciding a million tasks would take most of its time.

Each row is a copy of one that the projector wrote, with other ids, times and state. The shape is meant to be awkward:
three tasks in ten belong to one Dag, `archive`, which is older than all others and has no failure. The others
have runs named as Airflow names them, and `dag_0002` has a queue of its own. Of a million tasks 7,000 run,
3,000 of them on a hundred workers, and 1,800 wait for twenty locks.
"""

import asyncio
from datetime import UTC, datetime

from sqlalchemy import Table, text
from sqlalchemy.ext.asyncio import AsyncEngine
from sqlalchemy.schema import AddConstraint, DropConstraint

from attemptlog.client.workers import Capacity
from attemptlog_events.task import Task
from attemptlog_projections.presence import announce_executor
from attemptlog_projections.tables import TABLES

DAGS = 1000
_WORKERS = 100
_LOCKS = 20
_TASKS_IN_A_RUN = 20
_NUMBERED = f"""
    SELECT n, n * 10 < :tasks * 3 AS old, now() - (:tasks - n) * interval '2 seconds' AS at,
           CASE WHEN n * 10 < :tasks * 3 THEN 'archive'
                ELSE 'dag_' || lpad((n / {_TASKS_IN_A_RUN} % {DAGS})::text, 4, '0') END AS dag_id,
           CASE WHEN n * 10 < :tasks * 3 THEN 'run_' || n / {_TASKS_IN_A_RUN}
                ELSE CASE WHEN n / {_TASKS_IN_A_RUN} % 7 = 0 THEN 'manual__' ELSE 'scheduled__' END
                     || to_char(timestamp '2026-01-01' + n / {_TASKS_IN_A_RUN} * interval '40 seconds',
                                'YYYY-MM-DD"T"HH24:MI:SS') END AS run_id,
           'step_' || lpad((n % {_TASKS_IN_A_RUN})::text, 2, '0') AS task_id
    FROM generate_series(0, :tasks - 1) AS n
"""
_STATE = """
    CASE WHEN old THEN 'success' WHEN n % 9973 = 0 THEN 'restarting' WHEN n % 101 = 0 THEN 'running'
         WHEN n % 151 = 0 THEN 'up_for_retry' WHEN n % 23 = 0 THEN NULL WHEN n % 19 = 0 THEN 'scheduled'
         WHEN n % 13 = 0 THEN 'failed' ELSE 'success' END
"""
_IDS = {name: f"numbered.{name}" for name in ("dag_id", "run_id", "task_id")}
_EVIDENCE = "CASE WHEN n % 211 = 0 THEN 'presumed' ELSE 'worker_report' END"
_LIVE = _IDS | {
    "attempt_id": "md5(n::text)::uuid",
    "try_number": "CASE WHEN n % 29 = 0 THEN 4 ELSE 1 END",
    "state": _STATE,
    "held": f"coalesce({_STATE} IN ('running', 'restarting'), false)",
    "state_since": "numbered.at",
    "queue": "CASE WHEN numbered.dag_id = 'dag_0002' THEN 'gpu' ELSE 'default' END",
    "executor": f"CASE WHEN n * 10 >= :tasks * 7 THEN 'worker-' || n % {_WORKERS} END",
    "wanted_locks": f"""CASE WHEN n % 20 = 0 AND {_STATE} = 'scheduled'
                             THEN '{{"lock-' || n / 380 % {_LOCKS} || '": 10}}' END""",
    "stop_evidence": _EVIDENCE,
}
_ARCHIVED = _IDS | {
    "attempt_id": "md5(n || '/' || earlier)::uuid",
    "try_number": "earlier",
    "archived_at": "numbered.at",
    "stop_evidence": _EVIDENCE,
}
_DECIDED = {
    "task_key": "concat_ws('/', numbered.dag_id, numbered.run_id, numbered.task_id, -1)",
    "sequence": "n",
    "at": "numbered.at",
    "dag_id": "numbered.dag_id",
    "type": "CASE WHEN n % 997 = 0 AND NOT old THEN 'clear' ELSE (ARRAY['queue', 'start', 'finish'])[n % 3 + 1] END",
    "actor": "CASE WHEN n % 997 = 0 AND NOT old THEN 'bob' ELSE 'worker' END",
}
_SLOTS = f"""
    INSERT INTO lock_slot
    SELECT dag_id, run_id, task_id, map_index, log_partition, 'lock-' || row_number() OVER () % {_LOCKS},
           row_number() OVER (), 10, attempt_id, dispatch, state_since
    FROM task_instance WHERE state = 'running' LIMIT {10 * _LOCKS}
"""


async def fill(engine: AsyncEngine, model: Task, tasks: int) -> None:
    """`model` must have been retried. Every copy gets one decision, and one in 29 gets three archived tries."""
    earlier_tries = "JOIN generate_series(1, 3) AS earlier ON n % 29 = 0"
    await asyncio.gather(
        _copy(engine, TABLES.live, _LIVE, ("dag_id", model.dag_id), tasks),
        _copy(engine, TABLES.history, _ARCHIVED, ("dag_id", model.dag_id), tasks, earlier_tries),
        _copy(engine, TABLES.decisions, _DECIDED, ("task_key", model.key), tasks),
    )
    capacity = Capacity(queues=["default"], slots=100, allow=["python *"]).model_dump_json()
    async with engine.begin() as connection:
        await connection.execute(TABLES.counts.delete())
        counted = "SELECT log_partition, coalesce(state, 'null'), count(*) FROM task_instance GROUP BY 1, 2"
        await connection.execute(text(f"INSERT INTO task_count {counted}"))
        await connection.execute(text(_SLOTS))
        for number in range(_WORKERS):
            await announce_executor(connection, f"worker-{number}", 86400, datetime.now(UTC), capacity)
    # Only now, since a transaction that is still open would keep it from marking pages as visible to all.
    async with engine.connect() as connection:
        await connection.execution_options(isolation_level="AUTOCOMMIT")
        await connection.execute(text("VACUUM ANALYZE task_instance, task_instance_history, task_decision"))


async def _copy(
    engine: AsyncEngine, table: Table, changed: dict[str, str], model: tuple[str, str], tasks: int, join: str = ""
) -> None:
    names = [column.name for column in table.columns]
    values = ", ".join(changed.get(name, f"model.{name}") for name in names)
    original = f"SELECT * FROM {table.name} WHERE {model[0]} = :model LIMIT 1"
    source = f"({original}) AS model, ({_NUMBERED}) AS numbered {join}"
    insert = f"INSERT INTO {table.name} ({', '.join(names)}) SELECT {values} FROM {source}"
    async with engine.begin() as connection:
        await connection.execute(text("SET LOCAL maintenance_work_mem = '256MB'"))
        # Without a write-ahead log it fills faster, and is read in the same way.
        await connection.execute(text(f"ALTER TABLE {table.name} SET UNLOGGED, SET (autovacuum_enabled = false)"))
        await connection.execute(DropConstraint(table.primary_key))
        for index in table.indexes:
            await connection.run_sync(index.drop)
        await connection.execute(text(insert), {"model": model[1], "tasks": tasks})
        await connection.execute(AddConstraint(table.primary_key))
        for index in table.indexes:
            await connection.run_sync(index.create)
