"""Sources for the import's tests, and running the command in this process."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from uuid import UUID

from attemptlog.tools.airflow_import.loading import load
from attemptlog.tools.airflow_import.opening import open_source
from attemptlog.tools.airflow_import.planning import plan
from attemptlog.tools.airflow_import.workspace import open_workspace
from attemptlog_events import ledger
from attemptlog_events.store import MemoryStore

DATA = Path(__file__).parent / "data"
SAMPLE = DATA / "sample"
NOW = datetime(2027, 1, 1, tzinfo=UTC)
AIRFLOW_3_3, AIRFLOW_0138, AIRFLOW_3_4 = "d2f4e1b3c5a7", "a61f0c9d2b47", "b4f1a7d2c903"
VERSION = str(UUID(int=7))
csv.field_size_limit(2**30)


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows, columns=None, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns or list(dict.fromkeys(name for row in rows for name in row)), **dialect)
        writer.writeheader()
        writer.writerows(rows)


def copy_of_sample(folder):
    return Path(shutil.copytree(SAMPLE, folder / "sample"))


def sqlite_of(release, folder):
    path = folder / "airflow.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((DATA / "releases" / f"{release}.sqlite.sql").read_text())
    return path


def row(try_number, state, uuid=None, **columns):
    """Without `uuid`, the try number makes one."""
    identity = UUID(int=1000 + try_number if uuid is None else uuid)
    names = {"dag_id": "etl", "run_id": "r1", "task_id": "load", "map_index": -1}
    return names | {"id": identity, "try_number": try_number, "state": state, "max_tries": 2} | columns


def export(folder, live, history=(), revision=AIRFLOW_3_3, policy=None, **tables):
    """A folder of CSV files with these rows, and a run and a policy for each live one."""
    folder.mkdir(exist_ok=True)
    (folder / "alembic_version.csv").write_text(f"version_num\n{revision}\n")
    write_csv(folder / "task_instance.csv", [{"dag_version_id": VERSION} | item for item in live])
    earlier = [{"task_instance_id": item["id"]} | item for item in history]
    write_csv(folder / "task_instance_history.csv", earlier, None if earlier else ["task_instance_id", *row(0, None)])
    runs = {(item["dag_id"], item["run_id"]) for item in live}
    tasks = [{"__var": {"task_id": name} | (policy or {"retries": 2})} for name in {item["task_id"] for item in live}]
    data = json.dumps({"dag": {"tasks": tasks}})
    defaults = {
        "dag_run": [{"dag_id": dag_id, "run_id": run_id, "logical_date": None} for dag_id, run_id in runs],
        "serialized_dag": [{"dag_id": name, "dag_version_id": VERSION, "data": data} for name in dict(runs)],
    }
    for table, rows in (defaults | tables).items():
        if rows:
            write_csv(folder / f"{table}.csv", rows)
    return folder


class Offline:
    """A source's plans, and what the rules make of them."""

    def __init__(self, loaded, plans):
        self.loaded, self.plans, self.store = loaded, plans, MemoryStore()
        self.commands = [command for item in plans if item.command for command in (item.command, *item.further)]
        for command in self.commands:
            decision = ledger.settle(self.store, command, NOW)
            assert decision.outcome == "applied", decision.message
        self.findings = [finding for item in plans for finding in item.findings.found]
        self.kinds = sorted(finding.kind for finding in self.findings)

    def live(self, key="etl/r1/load/-1"):
        return self.store.get(key)

    def archive(self, key="etl/r1/load/-1"):
        return {number: attempt for (owner, number), attempt in self.store.archived.items() if owner == key}


async def offline(source, version=None):
    with open_workspace() as workspace:
        async with open_source(str(source)) as opened:
            loaded = await load(opened, version, workspace, lambda message: None)
        return Offline(loaded, [plan(workspace, loaded.release, task) for task in workspace.tasks()])
