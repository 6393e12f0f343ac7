"""Copying what the import needs from the source into the workspace. Unreadable input ends here, before any send."""

import json
import re
import unicodedata
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Final

from attemptlog.base.errors import BadInput
from attemptlog.tools.airflow_import import cells
from attemptlog.tools.airflow_import.policies import policies_in
from attemptlog.tools.airflow_import.revisions import Release, identify
from attemptlog.tools.airflow_import.rows import AttemptRow
from attemptlog.tools.airflow_import.source import Reader, Source, TableReader, name_of, needed_integer, run_id_of
from attemptlog.tools.airflow_import.workspace import Workspace
from attemptlog_events.task import Task

Progress = Callable[[str], None]

_LIVE: Final = "task_instance"
_HISTORY: Final = "task_instance_history"
_RUN: Final[dict[str, Reader]] = {"dag_id": name_of, "run_id": run_id_of}
_REQUIRED: Final[dict[str, Reader]] = _RUN | {
    "task_id": name_of,
    "try_number": needed_integer,
    "state": lambda value: cells.word(value).lower(),
    "max_tries": cells.integer,
}
_USUAL: Final[dict[str, Reader]] = {
    "hostname": cells.word,
    "pid": cells.integer,
    "queued_dttm": cells.time,
    "start_date": cells.time,
    "end_date": cells.time,
}
_LIVE_ONLY: Final[dict[str, Reader]] = {
    "dag_version_id": cells.uuid,
    "last_heartbeat_at": cells.time,
    "trigger_id": cells.integer,
    "trigger_timeout": cells.time,
    "next_method": cells.word,
    "next_kwargs": cells.document,
}
_IN_LATER_RELEASES: Final[dict[str, Reader]] = {
    "retry_delay_override": cells.seconds,
    "retry_at": cells.time,
    "working_set": cells.flag,
    "region_id": cells.uuid,
}


@dataclass
class Loaded:
    name: str
    release: Release
    live_rows: int = 0
    history_rows: int = 0
    warnings: list[str] = field(default_factory=list)


async def load(source: Source, claimed_version: str | None, workspace: Workspace, progress: Progress) -> Loaded:
    reader = TableReader(source)
    columns = await source.columns(_LIVE)
    if columns is None:
        raise BadInput(f"{source.name} has no {_LIVE}; expected Airflow's tables, or CSV files named after them")
    rows = reader.read("alembic_version", {"version_num": name_of}, {})
    loaded = Loaded(source.name, identify({row["version_num"] async for row in rows}, claimed_version, columns))
    tables = [_LIVE] if "working_set" in columns else [_LIVE, _HISTORY]
    if await source.columns(tables[-1]) is None:
        absent = f"{source.name} has no {tables.pop()}"
        if not source.omits_empty_tables:
            raise BadInput(f"{absent}; the conversion depends on it, so export it even if empty")
        loaded.warnings.append(f"{absent}; taken as empty, since Airflow writes no archive that has no rows")
    await _load_facts(reader, workspace, progress)
    for table in tables:
        await _load_attempts(reader, table, workspace, loaded, progress)
    await _load_policies(reader, workspace, progress)
    for table in sorted(reader.zoneless):
        loaded.warnings.append(f"{table} has times without a zone; they were read as UTC, in which Airflow keeps them")
    return loaded


async def _load_attempts(
    reader: TableReader, table: str, workspace: Workspace, loaded: Loaded, progress: Progress
) -> None:
    columns: Collection[str] = await reader.source.columns(table) or ()
    identity = "id" if table == _LIVE else "task_instance_id"
    index = "region_index" if "region_index" in columns else "map_index"
    required = _REQUIRED | {identity: cells.uuid, index: needed_integer}
    if index == "region_index":
        required["region_id"] = cells.uuid
    usual = _USUAL | _LIVE_ONLY if table == _LIVE else _USUAL
    if absent := [name for name in usual if name not in columns]:
        loaded.warnings.append(f"{table} has no column {', '.join(absent)}; taken as null")
    async for values in reader.read(table, required, usual | _IN_LATER_RELEASES):
        task = Task(values.pop("dag_id"), values.pop("run_id"), values.pop("task_id"), values.pop(index))
        _check_spelling(workspace, table, task)
        live = values.pop("working_set", table == _LIVE and "working_set" not in columns)
        if "next_kwargs" in values:
            values["next_kwargs"] = json.dumps(values["next_kwargs"], sort_keys=True)
        workspace.add_attempt(task, AttemptRow(live, values.pop(identity, None), **values))
        loaded.live_rows += live
        loaded.history_rows += not live
        progress(f"read {loaded.live_rows + loaded.history_rows:,} rows of task instances")


def _check_spelling(workspace: Workspace, table: str, task: Task) -> None:
    """An editor that respells a run id in one file would part a task from its history."""
    if workspace.recall("dag_run", (task.dag_id, task.run_id)) is None:
        other = workspace.recall("run spelling", (task.dag_id, _loosely(task.run_id)))
        if other is not None:
            raise BadInput(
                f"{table} spells a run {task.run_id!a} and dag_run spells it {other!a}; "
                "an editor has changed its spaces or accents, so export again"
            )


def _loosely(run_id: str) -> str:
    """Without the spaces, accents and other non-ASCII characters that a wrong encoding spoils."""
    return "".join(re.findall("[!->@-~]+", unicodedata.normalize("NFC", run_id)))


async def _load_policies(reader: TableReader, workspace: Workspace, progress: Progress) -> None:
    required: dict[str, Reader] = {"dag_id": name_of, "dag_version_id": cells.uuid}
    async for row in reader.read("serialized_dag", required, {"data": cells.document, "data_compressed": cells.binary}):
        version = str(row.get("dag_version_id", ""))
        try:
            for task_id, policy in policies_in(row):
                workspace.remember("policy", (row["dag_id"], task_id, version), policy)
                # Version ids are UUIDv7, so the greatest is the newest.
                workspace.remember("newest policy", (row["dag_id"], task_id), [version, policy], rank=version)
        except ValueError as error:
            raise BadInput(f"serialized_dag, Dag {row['dag_id']}, version {version}: {error}") from None
        progress(f"reading the Dag {row['dag_id']}")


async def _load_facts(reader: TableReader, workspace: Workspace, progress: Progress) -> None:
    def keep(topic: str, key: tuple[Any, ...], value: object, rank: int = 0) -> None:
        workspace.remember(topic, key, value, rank)
        progress("reading runs, reschedules and triggers")

    async for row in reader.read("dag_run", _RUN | {"logical_date": cells.time}, {}):
        keep("dag_run", (row["dag_id"], row["run_id"]), [_text(row.get("logical_date"))])
        keep("run spelling", (row["dag_id"], _loosely(row["run_id"])), row["run_id"])
    reschedule: dict[str, Reader] = {"id": needed_integer, "ti_id": cells.uuid, "reschedule_date": cells.time}
    async for row in reader.read("task_reschedule", reschedule, {}):
        keep("task_reschedule", (row.get("ti_id"),), _text(row.get("reschedule_date")), row["id"])
    # A trigger's kwargs stay behind: Airflow encrypts them, since they may hold secrets.
    async for row in reader.read("trigger", {"id": needed_integer, "classpath": name_of}, {}):
        keep("trigger", (row["id"],), row["classpath"])
    region: dict[str, Reader] = {"id": cells.uuid, "node_id": name_of, "parent_region_id": cells.uuid}
    async for row in reader.read("dynamic_region", region, {}):
        keep("dynamic_region", (row.get("id"),), {"node": row["node_id"], "nested": "parent_region_id" in row})


def _text(value: object) -> str | None:
    return None if value is None else str(value)
