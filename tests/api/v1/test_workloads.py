"""The mailbox, the list of dispatches, and finding a task by Airflow's names for it."""

import secrets
import uuid
from dataclasses import asdict

import pytest

from attemptlog.base.tokens import Tokens
from attemptlog.client.dispatches import CLAIM_KEY_HEADER, fingerprint
from tests.support.commands import OWNER, command
from tests.worker.support import eventually

CONTENT = b'{"token": "a secret of Airflow"}'
KEY = "the claimant's key"


def dispatch(stack, task, theirs=None, try_number=1, **query):
    name = secrets.token_hex(8)
    stack.http.put(f"/v1/workloads/{name}", params=asdict(task) | query, content=CONTENT).raise_for_status()
    external = {"id": theirs or uuid.uuid4(), "try_number": try_number}
    policy = {"run": {"workload": name}, "queue": "nobody's"}
    assert stack.send(command("dispatch", task, command_id=name, external=external, policy=policy)).accepted
    return name


def claim(stack, task):
    assert stack.send(command("queue", task, executor=f"host:1:{fingerprint(KEY)}")).accepted


def start(stack, task):
    assert stack.send(command("start", task, try_number=1, **OWNER)).accepted


def bearer(stack, scope):
    return {"Authorization": f"Bearer {Tokens.from_settings(stack.settings).mint('someone', scope, 600)}"}


def read(stack, name, key=KEY, scope="worker"):
    return stack.http.get(f"/v1/workloads/{name}", headers=bearer(stack, scope) | {CLAIM_KEY_HEADER: key})


def listed(stack, task):
    everything = stack.http.get("/v1/dispatches", params={"fresh": True}).json()["dispatches"]
    own = stack.http.get("/v1/dispatches/task", params=asdict(task)).json()["dispatches"]
    assert own == [it for it in everything if it["task"] == asdict(task)]
    return [(it["id"], it["phase"], it["blocked_by"], it["stored"]) for it in own]


def test_only_the_claimant_reads_a_workload_and_only_during_its_hold(stack, task):
    name, behind = dispatch(stack, task), dispatch(stack, task, try_number=2)
    claim(stack, task)
    assert read(stack, name).status_code == 403
    start(stack, task)
    assert read(stack, name).content == CONTENT

    visible = stack.client.task(task).executor
    for guess in ("", visible, visible.rpartition(":")[2]):
        assert [read(stack, name, guess, scope).status_code for scope in ("worker", "operator")] == [403, 403]
    assert read(stack, name, scope="read").status_code == 403
    assert read(stack, behind).status_code == 403

    stack.send(command("finish", task, try_number=1, state="success", **OWNER))
    assert read(stack, name).status_code == 403


def test_a_worker_can_neither_replace_nor_delete_a_workload(embedded_stack, task):
    path, headers = f"/v1/workloads/{dispatch(embedded_stack, task)}", bearer(embedded_stack, "worker")
    assert embedded_stack.http.put(path, params=asdict(task), headers=headers, content=b"x").status_code == 403
    assert embedded_stack.http.delete(path, headers=headers).status_code == 403


def test_no_file_of_the_service_shows_a_workload(embedded_stack, task):
    name = dispatch(embedded_stack, task)
    stored = b"".join(it.read_bytes() for it in embedded_stack.folder.iterdir() if it.is_file())
    assert name.encode() in stored
    assert b"a secret of Airflow" not in stored


def test_open_dispatches_are_listed_with_what_blocks_them(stack, task):
    first, second = dispatch(stack, task), dispatch(stack, task, try_number=2)
    claim(stack, task)
    start(stack, task)
    stack.http.delete(f"/v1/workloads/{first}").raise_for_status()
    assert listed(stack, task) == [(first, "running", None, False), (second, "waiting", first, True)]
    assert read(stack, first).status_code == 404

    stack.send(command("finish", task, try_number=1, state="success", **OWNER))
    assert listed(stack, task) == [(second, "scheduled", None, True)]
    stack.send(command("withdraw", task, workload=second))
    assert listed(stack, task) == []


def test_a_workload_expires(embedded_stack, task):
    name = dispatch(embedded_stack, task, lifetime=0.01)
    eventually(lambda: read(embedded_stack, name).status_code == 404)
    assert listed(embedded_stack, task) == [(name, "scheduled", None, False)]


@pytest.mark.parametrize(("their_try", "our_try"), [(None, 1), (5, 5), (1, 1), (2, 6)])
def test_an_attempt_is_found_by_airflows_uuid_and_try(embedded_stack, task, their_try, our_try):
    theirs = uuid.uuid4()
    for number in (1, 5, 2):
        embedded_stack.send(command("withdraw", task, workload=dispatch(embedded_stack, task, theirs, number)))
    found = embedded_stack.client.find_attempt(theirs, their_try)
    assert (found.task, found.try_number) == (task, our_try)
