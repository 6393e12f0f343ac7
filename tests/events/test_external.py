"""Tasks that Airflow dispatches."""

from uuid import UUID

import pytest

from attemptlog.explain import explain
from attemptlog_events import limits
from tests.events.conftest import after
from tests.support.commands import OWNER, command, launch

A, B = UUID(int=10), UUID(int=11)


@pytest.fixture
def dispatch(task):
    def make(name, uuid, try_number, **fields):
        external = {"id": uuid, "try_number": try_number}
        return command(
            "dispatch", task, command_id=name, external=external, policy={"run": {"workload": name}}, **fields
        )

    return make


@pytest.fixture
def held(send, task, dispatch):
    return send(dispatch("first", A, 1), *launch(task)[1:])


def identity(decision):
    return decision.live.attempt_id, decision.live.try_number, decision.live.state


def finish(task, state="success"):
    return command("finish", task, try_number=1, state=state, **OWNER)


def observe(task, state, **fields):
    return command("observe", task, external={"id": A, "try_number": 1}, state=state, **fields)


def test_a_dispatch_waits_for_the_hold_without_stopping_it(send, task, dispatch, held):
    assert identity(send(dispatch("second", B, 3, previous="up_for_retry"))) == (A, 1, "running")
    assert send(command("heartbeat", task, try_number=1, **OWNER)).outcome == "applied"
    decision = send(finish(task))
    assert identity(decision) == (B, 3, "scheduled")
    assert (decision.archived.state, decision.archived.external.id, decision.callback) == ("failed", A, None)


@pytest.mark.parametrize(
    "report", [("heartbeat-timeout", {}), ("orphan", {}), ("executor-event", {"state": "failed", "try_number": 1})]
)
def test_the_end_of_a_hold_allocates_nothing(send, task, held, report):
    assert identity(send(command(report[0], task, **report[1]), at=after(300))) == (A, 1, "failed")


def test_a_stop_refuses_heartbeats_and_keeps_the_hold(send, task, dispatch, held):
    send(command("stop", task, try_number=1), dispatch("second", B, 2))
    assert send(command("heartbeat", task, try_number=1, **OWNER)).reason == "not_running"
    assert identity(send(finish(task, "server_terminated"))) == (B, 2, "scheduled")


@pytest.mark.parametrize("kind", ["register", "schedule", "clear", "resume"])
def test_airflows_decisions_are_refused_here(send, task, held, kind):
    assert send(command(kind, task)).reason == "invalid_state"


def test_only_airflow_knows_the_outcome(send, task, held):
    assert send(finish(task)).live.state == "awaiting_input"
    assert send(observe(task, "skipped")).live.state == "skipped"
    cleared = send(observe(task, "null", action="cleared", by="ada", note="again"))
    assert cleared.live.state == "skipped"
    assert "cleared in Airflow by ada" in explain(cleared)


def test_an_observation_never_ends_a_hold(send, task, held):
    assert send(observe(task, "success")).live.state == "running"
    assert send(finish(task)).live.state == "success"


def test_the_same_pair_again_is_the_same_attempt(send, task, dispatch, held):
    assert identity(send(finish(task), observe(task, "deferred"), dispatch("resumed", A, 1))) == (A, 1, "scheduled")


@pytest.mark.parametrize(("uuid", "try_number"), [(A, 2), (B, 1)])
def test_pairs_that_would_break_our_invariants_get_our_own(send, store, task, dispatch, held, uuid, try_number):
    live = send(finish(task), dispatch("second", uuid, try_number)).live
    assert live.attempt_id != A
    assert live.try_number == 2
    assert (store.get(task.key).external.id, store.get(task.key).external.try_number) == (uuid, try_number)


def test_a_claim_that_never_starts_is_offered_again_without_end(send, task, dispatch):
    send(dispatch("first", A, 1))
    for turn in range(1, 6):
        send(command("queue", task), at=after(1000 * turn))
        assert identity(send(command("queue-timeout", task), at=after(1000 * turn + 600))) == (A, 1, "scheduled")


def test_withdrawing_drops_only_what_has_not_started(send, store, task, dispatch, held):
    send(dispatch("second", B, 2), dispatch("third", B, 2))
    assert send(command("withdraw", task, workload="first")).outcome == "unchanged"
    send(finish(task), command("queue", task), command("withdraw", task, workload="second"))
    assert store.get(task.key).workload.id == "third"
    assert send(command("start", task, try_number=2, dispatch=1, **OWNER)).reason == "invalid_state"


def test_only_so_many_may_wait(send, dispatch, held):
    outcomes = [send(dispatch(str(number), B, 2)).outcome for number in range(limits.WAITING_WORKLOADS + 1)]
    assert outcomes == ["applied"] * limits.WAITING_WORKLOADS + ["rejected"]


def test_an_imported_running_task_is_waited_for(send, task, dispatch):
    send(command("import", task, live={"attempt_id": A, "try_number": 1, "state": "running", **OWNER}))
    assert identity(send(dispatch("first", B, 2))) == (A, 1, "running")
    assert identity(send(command("heartbeat-timeout", task), at=after(300))) == (B, 2, "scheduled")
