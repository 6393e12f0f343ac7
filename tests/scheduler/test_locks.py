"""Locks through the real services, with commands in place of workers."""

import json
import time
from dataclasses import replace
from uuid import uuid4

import pytest

from tests.support.commands import OWNER, command, launch


def until(read):
    deadline = time.monotonic() + 60
    while not (found := read()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def lock_named(stack, name):
    return next((it for it in stack.client.locks() if it.name == name), None)


def test_waiters_are_served_by_priority_and_age_once_the_hold_has_ended(stack, task):
    name = task.run_id
    first, old, young, urgent = (replace(task, task_id=it) for it in ("first", "old", "young", "urgent"))
    stack.send_all([command("register", first, locks={name: 1}), command("schedule", first)])
    stack.wait_for(first, "scheduled", awaits_locks=False)
    token = stack.send_all(launch(first)[1:])[-1].context.lock_tokens[name]
    for it, priority in ((old, 0), (young, 0), (urgent, 5)):
        stack.send_all([command("register", it, locks={name: 1}, priority=priority), command("schedule", it)])
        time.sleep(0.01)

    stack.send(command("mark", first, state="failed"))
    listed = json.loads(stack.cli("locks", "-o", "json").stdout)
    [shown] = (it for it in listed if it["name"] == name)
    assert [it["task"]["task_id"] for it in shown["holders"] + shown["waiters"]] == ["first", "urgent", "old", "young"]
    assert str(first) in stack.client.describe(old).waiting_for

    stack.send(command("finish", first, try_number=1, state="server_terminated", **OWNER))
    for it in (urgent, old, young):
        stack.wait_for(it, "scheduled", awaits_locks=False)
        started = stack.send_all(launch(it)[1:])[-1]
        assert token < (token := started.context.lock_tokens[name])
        assert [holder.task for holder in lock_named(stack, name).holders] == [it]
        stack.send(command("finish", it, try_number=1, state="success"))
    until(lambda: lock_named(stack, name) is None)


def test_a_slot_of_an_attempt_that_no_longer_exists_is_freed(stack, task):
    taken = stack.send(command("acquire", task, lock=task.run_id, limit=1, attempt_id=uuid4(), dispatch=1))
    assert taken.token
    stack.send_all([command("register", task, locks={task.run_id: 1}), command("schedule", task)])
    stack.wait_for(task, "scheduled", awaits_locks=False)
    stack.send(command("mark", task, state="failed"))


def test_locks_survive_audit_export_and_rebuild_and_a_forged_grant_is_found(new_stack, task, tmp_path):
    stack = new_stack("embedded", partitions=1, snapshot_every=1)
    stack.serve()
    stack.send_all([command("register", task, locks={"db": 1}), command("schedule", task)])
    stack.wait_for(task, "scheduled", awaits_locks=False)
    started = stack.send_all(launch(task)[1:])[-1]
    assert stack.cli("rebuild").returncode == 0
    assert [it.task for it in lock_named(stack, "db").holders] == [task]
    assert stack.cli("audit").returncode == 0
    replayed = stack.cli("replay", "-", "-o", "jsonl", stdin=stack.cli("export").stdout).stdout.splitlines()
    assert json.loads(started.to_json()) in map(json.loads, replayed)

    other = replace(task, task_id="other")
    forged = command("grant", other, try_number=1, for_dispatch=1, tokens=started.context.lock_tokens)
    stack.send_all([command("register", other, locks={"db": 1}), command("schedule", other), forged])
    audit = stack.cli("audit")
    assert (audit.returncode, "which the lock never gave it" in audit.stdout) == (1, True)


@pytest.mark.parametrize("last_word", ["schedule", "queue"])
def test_a_publisher_that_dies_while_waiting_does_not_keep_its_slot(attemptlog_embedded, task, last_word):
    stack, locks, tonight = attemptlog_embedded, {task.run_id: 1}, replace(task, task_id="tonight")
    said = launch(task)[: 1 + (last_word == "queue")]
    stack.send_all([command("register", task, locks=locks, queue_timeout=0.5), *said])
    stack.wait_for(task, "failed")
    stack.send_all([command("register", tonight, locks=locks), command("schedule", tonight)])
    stack.wait_for(tonight, "scheduled", awaits_locks=False)
    stack.send(command("mark", tonight, state="failed"))
