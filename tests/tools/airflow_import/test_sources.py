"""Databases that Airflow's releases created (data/releases/README.md), revisions and URLs."""

import json
from datetime import UTC, datetime

import pytest
from sqlalchemy import make_url

from attemptlog.base.errors import AttemptlogError, BadInput, NotAllowed
from attemptlog.tools.airflow_import.opening import open_source
from tests.tools.airflow_import.support import DATA, SAMPLE, copy_of_sample, offline, sqlite_of

RETRY_TIMES = json.loads((DATA / "releases" / "retry_times.json").read_text())
# The same steps in every release must end the same here: try number, state, archived tries.
EXPECTED = {
    "backoff/-1": (3, "up_for_retry", [1, 2]),
    "cleared/-1": (2, None, [1]),
    "default_delay/-1": (2, "up_for_retry", [1]),
    "deferred/-1": (1, "deferred", []),
    "group.inner/0": (0, None, []),
    "group.inner/1": (0, None, []),
    "mapped/0": (0, None, []),
    "mapped/1": (2, "up_for_retry", [1]),
    "never_started/-1": (0, None, []),
    "rescheduled/-1": (1, "up_for_reschedule", []),
    "running/-1": (2, "running", [1]),
}


def check_release(result, dump):
    states = {key.removeprefix("etl/r1/"): state for key, state in result.store.states.items()}
    found = {name: (it.try_number, it.state, sorted(result.archive(it.task.key))) for name, it in states.items()}
    assert found == EXPECTED
    assert result.loaded.release.series == dump[:3]
    assert result.loaded.warnings == []
    waiting = {state.task.task_id: state.due_at for state in states.values() if state.state == "up_for_retry"}
    assert waiting == {name: datetime.fromisoformat(time) for name, time in RETRY_TIMES[dump].items()}
    assert states["rescheduled/-1"].due_at == datetime(2026, 3, 1, 14, tzinfo=UTC)
    assert states["deferred/-1"].deferred_until == datetime(2026, 3, 2, 12, tzinfo=UTC)
    assert states["deferred/-1"].deferral["next_kwargs"] in ({"page": 3}, {"__type": "dict", "__var": {"page": 3}})
    assert states["running/-1"].held and states["running/-1"].is_owned_by("worker-1", 7)
    assert (states["mapped/1"].policy.retries, states["cleared/-1"].policy.retries) == (3, 2)
    assert states["backoff/-1"].policy.max_retry_delay == 5 * 3600
    converted = ["cleared_advanced", *["retry_advanced"] * 3]
    assert result.kinds == (["loop_iteration"] * 2 if dump.startswith("3.4") else converted)


@pytest.mark.parametrize("release", ["3.0.0", "3.1.8", "3.2.2", "3.4.0", "3.4.1"])
async def test_a_release_on_sqlite(tmp_path, release):
    path = sqlite_of(release, tmp_path)
    before = path.read_bytes()
    check_release(await offline(f"sqlite:///{path}"), f"{release}.sqlite")
    assert path.read_bytes() == before


@pytest.mark.parametrize("release", ["3.0.0", "3.3.2", "3.4.1"])
async def test_a_release_on_postgres_and_as_its_csv_export(tmp_path, postgres_of, release):
    url, connection = await postgres_of(release)
    result = await offline(url)
    check_release(result, f"{release}.postgres")
    for (table,) in await connection.fetch("SELECT tablename FROM pg_tables WHERE schemaname = current_schema"):
        await connection.copy_from_table(table, output=tmp_path / f"{table}.csv", format="csv", header=True)
    assert (await offline(tmp_path)).commands == result.commands


async def test_postgres_is_read_in_one_snapshot(postgres_of):
    url, connection = await postgres_of("3.3.2")
    async with open_source(url) as source:
        await source.columns("task_instance")
        await connection.execute("DELETE FROM task_instance_history")
        assert len([row async for row in source.rows("task_instance_history", ["try_number"])]) == 6


async def test_airflow_2_is_refused_by_name(tmp_path):
    with pytest.raises(BadInput, match=r"Airflow 2\.10 or 2\.11, whose task instances have no UUIDs"):
        await offline(sqlite_of("2.11.0", tmp_path))


@pytest.mark.parametrize("revision", [None, "", "123456789abc"])
async def test_an_absent_or_unknown_revision_asks_for_the_flag(tmp_path, revision):
    folder = copy_of_sample(tmp_path)
    (folder / "alembic_version.txt").unlink()
    if revision is not None:
        (folder / "alembic_version.csv").write_text(f"version_num\n{revision}")
    with pytest.raises(BadInput, match="--airflow-version"):
        await offline(folder)
    with pytest.raises(BadInput, match="no column working_set"):
        await offline(folder, "3.4")
    assert (await offline(folder, "3.3.2")).commands == (await offline(SAMPLE)).commands


async def test_the_flag_cannot_overrule_a_known_revision(tmp_path):
    with pytest.raises(BadInput, match=r"says 3\.3, but the source is from Airflow 3\.4"):
        await offline(sqlite_of("3.4.1", tmp_path), "3.3")


@pytest.mark.parametrize(
    "source",
    [
        "mysql://airflow:hunter2@db/airflow",
        "postgresql://airflow:a@hunter2@db/airflow",
        "postgresql://airflow:hunter2/airflow",
        "host=db password=hunter2",
    ],
)
async def test_a_bad_url_is_refused_without_its_password(source):
    with pytest.raises(BadInput) as refused:
        await offline(source)
    assert "hunter2" not in str(refused.value)


async def test_a_refusal_by_the_server_names_no_password(attemptlog_postgres):
    url = make_url(attemptlog_postgres)
    with pytest.raises(NotAllowed) as refused:
        await offline(url.set(password="hunter2").render_as_string(False))
    assert "hunter2" not in str(refused.value)
    with pytest.raises(AttemptlogError, match="does not exist") as absent:
        await offline(url.set(database="absent").render_as_string(False))
    assert f":{url.password}@" not in str(absent.value)


async def test_a_missing_sqlite_file_is_not_created(tmp_path):
    with pytest.raises(BadInput, match="no such file"):
        await offline(f"sqlite:///{tmp_path}/airflow.db")
    assert not list(tmp_path.iterdir())
