import uuid

import pytest

from attemptlog import Task
from attemptlog.explain import explain
from attemptlog_events import evolve
from tests.events.conftest import after
from tests.support.commands import OWNER, command, launch, retried_then_cleared, running

TASK = Task("etl", "r1", "load")
FORGET = command("forget", TASK)
DISPATCH = command("dispatch", TASK, command_id="w1", external={"id": str(uuid.uuid4()), "try_number": 1})
FINISHED = [command("register", TASK), command("mark", TASK, state="skipped")]


@pytest.mark.parametrize(
    "before",
    [[command("register", TASK)], running(TASK), [*running(TASK), command("mark", TASK, state="success")], [DISPATCH]],
    ids=["null", "running", "marked but held", "dispatched"],
)
def test_only_a_finished_task_that_is_not_held_is_forgotten(send, store, before):
    assert send(*before, FORGET).reason == "invalid_state"
    assert store.get(TASK.key) is not None


def test_an_external_task_is_forgotten_once_its_workload_has_gone(send):
    send(DISPATCH, *launch(TASK)[1:], command("observe", TASK, external=DISPATCH["external"], state="success"))
    assert send(FORGET).reason == "invalid_state"
    assert send(command("finish", TASK, try_number=1, state="success", **OWNER), FORGET).forgets


def test_nothing_is_left_but_the_decision(send, store):
    last = send(*retried_then_cleared(TASK))
    state = store.get(TASK.key)
    decision = send(FORGET | {"actor": "ana", "command_id": "once"}, at=after(1))
    assert decision.live == last.live and "forgotten by ana" in explain(decision)
    assert (store.states, store.archived, store.successors) == ({}, {}, {})
    assert evolve(state, *decision.events) is None
    assert send(FORGET | {"command_id": "once"}).reason == "not_found"


@pytest.mark.parametrize("forgotten_at", [0, -3600], ids=["in one millisecond", "behind the task's clock"])
def test_no_later_task_of_that_name_has_its_uuids(send, forgotten_at):
    seen = set()
    for _ in range(3):
        own = {send(it).live.attempt_id for it in retried_then_cleared(TASK)}
        assert len(own) == 3 and not own & seen
        for old in seen:
            assert send(FORGET | {"attempt_id": old}).reason == "not_found"
        seen |= own
        assert send(FORGET, at=after(forgotten_at)).forgets


def test_what_keeps_uuids_apart_does_not_pile_up(send, store):
    for second in range(5):
        task = {"task": FORGET["task"] | {"run_id": f"r{second}"}}
        send(*(it | task for it in (*FINISHED, FORGET)), at=after(second))
        assert list(store.successors) == [Task(**task["task"]).key]
