"""The news of stops, and heartbeats that share a request."""

import time
import uuid
from dataclasses import replace

import pytest

from attemptlog.base.tokens import Tokens
from attemptlog.log.placement import partition_of
from tests.api.access.teams import OWNER, attempt_token, bearer, mint
from tests.support.commands import command
from tests.worker.support import eventually
from tests.writer.test_contradictions import empty


def running(stack, task, **policy):
    return {"attempt_id": str(stack.bring(task, "running", **policy)["attempt_id"]), "dispatch": 1}


def stops(stack, *attempts, token=None, **question):
    answer = stack.http.post("/v1/stops", json={"attempts": attempts} | question, headers=bearer(token or stack.token))
    return answer.raise_for_status().json()


def accepted(stack, *tokens):
    body = {"heartbeats": [{"token": token} | OWNER for token in tokens]}
    return stack.http.post("/v1/heartbeats", json=body).raise_for_status().json()["accepted"]


@pytest.mark.parametrize(("kind", "fields"), [("clear", {}), ("mark", {"state": "skipped"}), ("orphan", {})])
def test_only_the_stopped_dispatch_is_named(embedded_stack, task, kind, fields):
    stack = embedded_stack
    stopped, other = running(stack, task), running(stack, replace(task, task_id="other"))
    assert stops(stack, stopped, other)["attempts"] == []
    assert stack.send(command(kind, task, **fields)).accepted
    assert stops(stack, stopped, other, stopped | {"dispatch": 2}, wait=4)["attempts"] == [stopped]


def test_a_workload_that_airflow_s_executor_stops_is_named(embedded_stack, task):
    stack, theirs = embedded_stack, {"id": uuid.uuid4(), "try_number": 1}
    *_, started = stack.send_all(
        [
            command("dispatch", task, command_id=task.run_id, external=theirs, policy={"queue": task.run_id}),
            command("queue", task),
            command("start", task, try_number=1, **OWNER),
        ]
    )
    held = {"attempt_id": str(started.live.attempt_id), "dispatch": started.live.dispatch}
    assert stops(stack, held)["attempts"] == []
    assert stack.send(command("stop", task, try_number=1)).accepted
    assert stops(stack, held)["attempts"] == [held]


def test_it_admits_what_it_cannot_know(embedded_stack, task):
    attempt = running(embedded_stack, task)
    assert stops(embedded_stack, attempt) == {"attempts": [], "incomplete": False}
    assert stops(embedded_stack, attempt, unchecked_for=86400, wait=4) == {"attempts": [], "incomplete": True}


def test_a_limited_token_hears_only_of_its_own(embedded_stack, task):
    stack, attempt = embedded_stack, running(embedded_stack, task, queue="ours")
    stack.send(command("clear", task))
    for limits, heard in [
        ({"dags": [task.dag_id]}, [attempt]),
        ({"queues": ["ours"]}, [attempt]),
        ({"dags": ["theirs"]}, []),
        ({"queues": ["theirs"]}, []),
    ]:
        assert stops(stack, attempt, token=mint(stack, "worker", **limits))["attempts"] == heard


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        ("stops", {"attempts": [{"attempt_id": "nobody", "dispatch": 1}]}, "attempt_id"),
        ("stops", {"wait": 5}, "wait"),
        ("stops", {"unchecked_for": -1}, "unchecked_for"),
        ("heartbeats", {"heartbeats": [{"token": "t", "pid": 1}]}, "hostname"),
        ("heartbeats", {"heartbeats": [{"token": "t"} | OWNER] * 1001}, "heartbeats"),
    ],
)
def test_a_malformed_request_names_its_field(embedded_stack, route, body, field):
    answer = embedded_stack.http.post(f"/v1/{route}", json=body)
    assert (answer.status_code, field in answer.json()["detail"][0]["loc"]) == (422, True)


def test_each_shared_heartbeat_stands_on_its_own_token(embedded_stack, task, monkeypatch):
    stack, cleared = embedded_stack, replace(task, task_id="cleared")
    ours, theirs = running(stack, task)["attempt_id"], running(stack, cleared)["attempt_id"]
    stack.send(command("clear", cleared))
    tokens, now = Tokens.from_settings(stack.settings), time.time()
    with monkeypatch.context() as earlier:
        earlier.setattr(time, "time", lambda: now - 500)
        due_for_renewal = tokens.mint_for_attempt(uuid.UUID(ours), task, 1, 600)
    refused = [
        attempt_token(stack, stack.token, cleared, theirs),
        tokens.mint_for_attempt(uuid.UUID(ours), task, 2),
        tokens.mint_for_attempt(uuid.UUID(ours), task, 1, scope="workload"),
        Tokens("another key, " * 5).mint_for_attempt(uuid.UUID(ours), task, 1),
        due_for_renewal,
        stack.token,
        "nonsense",
    ]
    assert accepted(stack, *refused) == [False] * len(refused)
    assert stack.client.task(task, fresh=True).heartbeats == 0
    good = attempt_token(stack, stack.token, task, ours)
    eventually(lambda: accepted(stack, *refused, good) == [False] * len(refused) + [True])
    assert stack.client.task(task, fresh=True).heartbeats > 0


@pytest.mark.slow
def test_a_silent_partition_holds_up_no_other_heartbeat(new_stack, task):
    stack = new_stack("embedded", decision_timeout=600)
    services = stack.serve("writer", "projector", "api")
    by_partition = {partition_of(it.key, 3): it for it in (replace(task, map_index=n) for n in range(100))}
    tokens = [
        attempt_token(stack, stack.token, by_partition[n], running(stack, by_partition[n])["attempt_id"])
        for n in (0, 1)
    ]
    services.stop()
    # The writer halts a partition whose commands it has lost.
    empty(stack.settings.embedded_log, "commands")
    stack.serve("writer", "api")
    eventually(lambda: accepted(stack, *tokens) == [False, True])
