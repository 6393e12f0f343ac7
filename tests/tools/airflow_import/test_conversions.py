"""Rows that the sample lacks. `offline` also checks that the rules accept every command."""

import json
from datetime import UTC, datetime
from uuid import UUID

import pytest

from tests.tools.airflow_import.support import AIRFLOW_0138, AIRFLOW_3_4, VERSION, export, offline, row

ENDED = "2026-01-01 00:00:00+00"


@pytest.mark.parametrize(
    ("live", "history", "try_number", "archived", "kinds"),
    [
        (row(0, "queued"), [], 1, [], ["active_at_try_zero"]),
        (row(0, None), [row(1, "failed")], 2, [1], ["renumbered"]),
        (row(1, "running", 9), [row(1, "failed"), row(3, "failed")], 4, [1, 3], ["gap", "renumbered"]),
        (row(1, None, 9), [row(1, "failed"), row(2, "failed")], 3, [1, 2], ["cleared_advanced", "renumbered"]),
        (row(1, "restarting"), [], 1, [], []),
        (row(0, "up_for_retry", end_date=ENDED), [], 1, [], ["history_at_try_zero", "retry_archived"]),
        (row(2, "success"), [row(1, "shutdown")], 2, [1], ["history_unfinished"]),
        (row(2, "success"), [row(1, "failed"), row(1, "failed")], 2, [1], ["duplicate_row"]),
        (row(1, "up_for_retry", 9), [row(1, "failed")], 2, [1], ["due_unknown", "retry_advanced"]),
        (row(900_000_000, "success"), [], 900_000_000, [], ["gap"]),
    ],
)
async def test_odd_rows_are_imported_and_reported(tmp_path, live, history, try_number, archived, kinds):
    result = await offline(export(tmp_path, [live], history))
    assert (result.live().try_number, sorted(result.archive()), result.kinds) == (try_number, archived, kinds)
    assert all(finding.message in result.commands[0].note for finding in result.findings)


@pytest.mark.parametrize(
    ("live", "history", "kind"),
    [
        ([], [row(1, "failed")], "no_live_row"),
        ([row(1, "sensing")], [], "unknown_state"),
        ([row(1, "success"), row(1, "failed", 9)], [], "conflicting_rows"),
        ([row(2, "success")], [row(1, "failed"), row(1, "failed", 9)], "conflicting_rows"),
        ([row(-1, "success")], [], "invalid"),
        ([row(1, "success", task_id="a/b")], [], "invalid"),
        ([row(1, "success", run_id="r" * 600)], [], "invalid"),
        ([row(1, "deferred", next_method="go", next_kwargs=json.dumps({"a": "x" * 300_000}))], [], "invalid"),
    ],
)
async def test_rows_that_are_left_out_are_named_and_stop_no_other(tmp_path, live, history, kind):
    result = await offline(export(tmp_path, [*live, row(1, "success", task_id="other")], history))
    assert list(result.store.states) == ["etl/r1/other/-1"]
    assert result.kinds == [kind]
    assert all(str(item["id"]) in result.findings[0].message for item in live + history)


async def test_values_past_a_limit_are_named(tmp_path):
    live = row(1, "success", max_tries=-1, hostname="h" * 600, pid=-4, start_date="1969-01-01 00:00:00+00")
    result = await offline(export(tmp_path, [live], policy={"retries": 10**9, "retry_delay": "soon"}))
    state = result.live()
    assert (state.max_tries, state.hostname, state.pid, state.start_date) == (0, None, None, None)
    assert (state.policy.retries, state.policy.retry_delay) == (1_000_000, 300)
    assert result.kinds == ["value_past_limit"] * 6


@pytest.mark.parametrize(("state", "keeper"), [(None, "history"), ("running", "live")])
async def test_a_shared_uuid_stays_where_a_worker_may_use_it(tmp_path, state, keeper):
    result = await offline(export(tmp_path, [row(1, state, 9)], [row(1, "failed", 9)]))
    ids = {"live": result.live().attempt_id, "history": result.archive()[1].attempt_id}
    assert [name for name, value in ids.items() if value == UUID(int=9)] == [keeper]
    assert "new_uuid" in result.kinds


async def test_a_source_at_the_conversion_is_not_advanced_again(tmp_path):
    source = export(tmp_path, [row(2, "up_for_retry")], [row(1, "failed", end_date=ENDED)], AIRFLOW_0138)
    result = await offline(source)
    assert (result.live().try_number, result.kinds) == (2, [])
    assert result.live().due_at == datetime(2026, 1, 1, 0, 5, tzinfo=UTC)


async def test_a_queued_retry_does_not_inherit_the_last_worker(tmp_path):
    ran = {"start_date": ENDED, "hostname": "worker-1", "pid": 7}
    state = (await offline(export(tmp_path, [row(2, "queued", **ran)], [row(1, "failed", **ran)]))).live()
    assert (state.hostname, state.start_date, state.stop_evidence, state.dispatch) == (None, None, "never_started", 1)


async def test_a_deferral_names_its_trigger_but_not_the_trigger_s_arguments(tmp_path):
    live = row(1, "deferred", next_method="go", next_kwargs="null", trigger_id=4)
    result = await offline(export(tmp_path, [live], trigger=[{"id": 4, "classpath": "a.B", "kwargs": "secret"}]))
    assert result.live().deferral == {"next_method": "go", "next_kwargs": {}, "classpath": "a.B"}


async def test_a_policy_falls_back_to_client_defaults_then_to_the_newest_version(tmp_path):
    def version(number, retries):
        data = {"client_defaults": {"tasks": {"retries": 1, "retry_delay": 9.0}}}
        data["dag"] = {"tasks": [{"__var": {"task_id": "load", "retries": retries}}]}
        return {"dag_id": "etl", "dag_version_id": UUID(int=number), "data": json.dumps(data)}

    live = [row(1, "success", dag_version_id=None), row(1, "success", task_id="gone", dag_version_id=VERSION)]
    result = await offline(export(tmp_path, live, serialized_dag=[version(9, 5), version(8, 4)], dag_run=[]))
    assert (result.live().policy.retries, result.live().policy.retry_delay) == (5, 9)
    assert result.kinds == ["policy_of_other_version", "policy_unknown", "run_unknown", "run_unknown"]


async def test_regions_tell_expansions_from_loops(tmp_path):
    def in_region(task_id, region, number=1, live=True):
        columns = {"task_id": task_id, "region_id": UUID(int=region), "region_index": 0, "working_set": live or None}
        return row(number, "success", region * 10 + number, **columns)

    rows = [in_region("load", 1), in_region("load", 0, live=False), in_region("nested", 2), in_region("lost", 3)]
    regions = [
        {"id": UUID(int=1), "node_id": "load", "parent_region_id": None},
        {"id": UUID(int=2), "node_id": "nested", "parent_region_id": UUID(int=5)},
    ]
    result = await offline(export(tmp_path, rows, revision=AIRFLOW_3_4, dynamic_region=regions))
    assert list(result.store.states) == ["etl/r1/load/0"]
    assert result.kinds == ["loop_iteration", "region_unknown", "superseded"]
