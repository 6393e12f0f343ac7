"""A cleared attempt's replacement is scheduled and offered with no scheduler, and before the tables show it."""

from dataclasses import replace

import pytest
from msgspec import structs

from attemptlog.api.v1.offers.journal import Journal
from attemptlog_events.records import Link
from attemptlog_projections.claims import Waiting
from tests.support.commands import OWNER, command, running
from tests.worker.support import eventually

RUN = {"argv": ["no-worker-admits-this"]}


@pytest.mark.slow
def test_a_replacement_waits_neither_for_the_scheduler_nor_for_the_tables(new_stack, task):
    stack = new_stack("embedded")
    stack.serve("writer", "api")
    projector = stack.serve("projector")
    unasked, driven, locked, moved = (replace(task, task_id=name) for name in ("unasked", "driven", "locked", "moved"))
    for each in (task, unasked, driven, locked, moved):
        stack.send_all([*running(each, run=RUN), command("clear", each)])
    stack.send_all([command("register", driven), command("register", locked, run=RUN, locks={"one": 1})])
    stack.http.get("/v1/claimable").raise_for_status()
    stack.http.get("/v1/tasks", params={"fresh": True}).raise_for_status()
    projector.stop()
    stack.send(command("register", moved, run=RUN, queue="elsewhere"))

    def acknowledge(each, **query):
        ack = command("finish", each, try_number=1, state="server_terminated", **OWNER)
        assert stack.http.post("/v1/commands", params=query, json=ack).json()["live"]["try_number"] == 2

    def state_of(each):
        return stack.send(command("resume", each, dispatch=99)).live.state

    def offered(**query):
        return [it["task"]["task_id"] for it in stack.http.get("/v1/claimable", params=query).json()["attempts"]]

    acknowledge(moved, hand_over=True)
    eventually(lambda: state_of(moved) == "scheduled")
    acknowledge(task, hand_over=True)
    assert eventually(lambda: offered(wait=4)) == ["load"]
    assert offered(wait=0.01, queue="other") == offered(wait=0.01, allow="other") == []
    stack.send(command("queue", task))
    assert offered(wait=0.01) == []
    acknowledge(unasked)
    acknowledge(driven, hand_over=True)
    acknowledge(locked, hand_over=True)
    assert offered(wait=0.2) == []
    assert [state_of(it) for it in (unasked, driven, locked)] == [None] * 3


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_replacement_is_not_offered_by_a_row_from_before_it_moved_to_another_queue(embedded_stack, task, is_moved):
    moving = [command("register", task, queue="elsewhere")] * is_moved
    ack = command("finish", task, try_number=1, state="server_terminated", **OWNER)
    sent = embedded_stack.send_all([*running(task), command("clear", task), *moving, ack, command("schedule", task)])
    journal, home = Journal(embedded_stack.settings.partitions), sent[0].origin.partition
    # The API's answers leave out the links.
    journal.note([structs.replace(it, link=Link(2, 2, at, at, "", "")) for at, it in enumerate(sent, 1)])
    replacement = Waiting(None, task, sent[-1].live.attempt_id, 0, home, "default", "{}")
    # Since the row was read, the tables have taken in all but the `schedule`.
    assert journal.is_newly_scheduled(replacement, {home: len(sent) - 1}) is not is_moved
