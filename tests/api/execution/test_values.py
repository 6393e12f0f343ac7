"""XComs, rendered fields, and the routes that have nothing to give."""

import json
from dataclasses import replace

import pytest

from attemptlog_events import limits
from tests.api.execution.attempts import refused, requeued, started


def test_an_xcom_is_read_back_at_once_replaced_and_deleted(stack, task):
    writer, reader = started(stack, task), started(stack, replace(task, task_id="next"))
    key = "a/key's ü"

    for value in ({"text": "nul \0 ü", "big": 2**80}, None, [1.5]):
        assert writer.xcom("POST", key, content=json.dumps(value)).status_code == 201
        assert reader.xcom("GET", key, of=task).json() == {"key": key, "value": value}
    assert writer.xcom("DELETE", key).is_success
    assert refused(reader.xcom("GET", key, of=task)) == (404, "not_found")


def test_a_new_try_starts_without_the_xcoms_of_the_old_one(stack, task):
    first = started(stack, task, retries=1, retry_delay=0)
    first.xcom("POST", "k", json="first").raise_for_status()
    first.report("up_for_retry").raise_for_status()
    second = requeued(stack, task)

    assert second.xcom("GET", "k").status_code == 404
    second.xcom("POST", "k", json="second").raise_for_status()
    assert first.xcom("POST", "k", json="late").status_code == 410
    assert second.xcom("GET", "k/slice").json() == ["second"]


def test_a_mapped_tasks_xcoms_are_a_sequence_in_the_order_of_their_indexes(stack, task):
    for index in (10, 0, 2):
        mapped = started(stack, replace(task, map_index=index))
        mapped.xcom("POST", "a/b", json=f"v{index}").raise_for_status()

    def get(suffix, **params):
        return mapped.xcom("GET", f"a/b/{suffix}", of=task, params=params)

    assert mapped.xcom("HEAD", "a/b", of=task).headers["Content-Range"] == "map_indexes 3"
    assert mapped.xcom("GET", "a/b").json()["value"] == "v2"
    assert get("slice").json() == ["v0", "v2", "v10"]
    assert get("slice", start=1, stop=-1).json() == ["v2"]
    assert get("slice", step=-2).json() == ["v10", "v0"]
    assert get("slice", start=10**30).json() == []
    assert [get(f"item/{offset}").json() for offset in (0, 2, -1, -3)] == ["v0", "v10", "v10", "v0"]
    assert [get(f"item/{offset}").status_code for offset in (3, -4)] == [404, 404]
    assert get("slice", step=0).status_code == 422


def test_a_token_changes_only_its_own_tasks_xcoms(embedded_stack, task):
    attempt = started(embedded_stack, task)

    for other in (replace(task, task_id="other"), replace(task, run_id="other"), replace(task, map_index=0)):
        assert attempt.xcom("POST", "k", of=other, json=1).status_code == 403
        assert attempt.xcom("DELETE", "k", of=other).status_code == 403
    assert attempt.xcom("GET", "k").status_code == 404


def test_xcoms_work_in_a_run_whose_id_has_slashes(embedded_stack, task):
    task = replace(task, run_id=f"2026/01/{task.run_id}")
    started(embedded_stack, task).xcom("POST", "a/b", json=1).raise_for_status()

    reader = started(embedded_stack, replace(task, task_id="next"))

    assert reader.xcom("GET", "a/b", of=task).json() == {"key": "a/b", "value": 1}


@pytest.mark.parametrize(
    ("key", "body", "cause"),
    [
        ("k", json.dumps("x" * limits.PAYLOAD_BYTES), "larger than"),
        ("k", json.dumps("x" * limits.PAYLOAD_BYTES), "xcom_backend"),
        ("k", "[" * 70 + "]" * 70, "nested"),
        ("k", "[" * 5000 + "]" * 5000, "not JSON"),
        ("k", "NaN", "NaN"),
        ("k", '"\\ud800"', "not JSON"),
        ("k" * 513, "1", "key"),
        ("a%00b", "1", "key"),
    ],
    ids=lambda value: value[:12],
)
def test_an_xcom_that_cannot_be_held_is_refused_with_the_cause(embedded_stack, task, key, body, cause):
    response = started(embedded_stack, task).xcom("POST", key, content=body)

    assert refused(response) == (422, "invalid")
    assert cause in response.json()["detail"]["message"]


def test_rendered_fields_are_kept_in_the_stream_and_apart_from_xcoms(embedded_stack, task):
    attempt = started(embedded_stack, task)

    assert attempt.own("PUT", "rtif", {"sql": "select 1"}).status_code == 201
    assert attempt.own("PATCH", "rendered-map-index", "eu").status_code == 204

    query = {"dag_id": task.dag_id, "run_id": task.run_id, "task_id": task.task_id, "fresh": True}
    decisions = embedded_stack.http.get("/v1/decisions", params=query).json()["decisions"]
    stored = [it["events"][0] for it in decisions if it["type"] == "put-value"]
    assert [(it["kind"], it["key"], it["value"]) for it in stored] == [
        ("rendered", "fields", {"sql": "select 1"}),
        ("rendered", "map_index", "eu"),
    ]
    assert attempt.xcom("GET", "fields").status_code == 404


def test_what_we_do_not_have_is_absent_and_what_we_do_not_do_says_so(embedded_stack, task):
    attempt = started(embedded_stack, task)

    assert refused(attempt.call("GET", "variables/a/b")) == (404, "not_found")
    assert refused(attempt.call("GET", "connections/db")) == (404, "not_found")
    assert attempt.own("GET", "validate-inlets-and-outlets").json() == {"inactive_assets": []}
    assert attempt.own("GET", "previous-successful-dagrun").json() == {}
    assert refused(attempt.xcom("GET", "k", params={"include_prior_dates": True})) == (400, "not_supported")
    for method, path in [
        ("PUT", "variables/a"),
        ("PATCH", f"task-instances/{attempt.id}/skip-downstream"),
        ("POST", "dag-runs/a/b"),
        ("GET", "xcoms/short"),
    ]:
        response = attempt.call(method, path, json={})
        assert refused(response) == (404, "not_supported")
        assert f"{method} /execution/{path} is not supported" in response.json()["detail"]["message"]
