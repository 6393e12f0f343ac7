"""The lifecycle's invariants, over seeded random walks."""

import pytest
from msgspec.structs import replace

from attemptlog import Task
from attemptlog.explain import explain, waiting_for
from attemptlog.tools.audit.invariants import check_invariants
from attemptlog_events import events, ledger
from attemptlog_events.records import decode_record, encode_record
from attemptlog_events.store import MemoryStore
from attemptlog_events.vocabulary import FINISHED, STATES
from attemptlog_projections.rows import WRITERS_OWN, live_row, state_of
from attemptlog_projections.tables import TABLES
from tests.support.walk import walk

TASKS = [Task("etl", "r", "a"), Task("etl", "r", "b")]
SEEDS = range(30)
STEPS = 600


@pytest.fixture(scope="module", params=SEEDS, ids="seed-{}".format)
def steps(request):
    return list(walk(request.param, TASKS, STEPS))


def test_invariants_hold_at_every_step(steps):
    seen = set()
    for command, _, before, decision, after in steps:
        if before is None:
            assert (after.try_number, after.state) == (0, None)
            seen.add(after.attempt_id)
            continue
        assert after.clock >= before.clock
        assert after.state in (None, *STATES)
        assert after.held == (after.state in ("running", "restarting")) or after.state in FINISHED
        if decision.outcome != "applied":
            unmoved = ("clock", "last_sign_of_life", "heartbeats", "remembered_commands")
            if events.RestartRequested(decision.at, "run_timeout") in decision.events:
                unmoved += ("state", "state_since", "stop_cause")
            assert replace(after, **{name: getattr(before, name) for name in unmoved}) == before
        if after.attempt_id == before.attempt_id:
            first_schedule = before.try_number == 0 and command["type"] == "schedule" and decision.outcome == "applied"
            assert after.try_number == before.try_number + first_schedule
            assert decision.archived is None
        else:
            assert_replaced_properly(before, decision, after)
            assert after.attempt_id not in seen
            seen.add(after.attempt_id)
        if before.held and not after.held:
            assert command["type"] in ("finish", "executor-event", "heartbeat-timeout", "orphan")


def assert_replaced_properly(before, decision, after):
    archived = decision.archived
    assert (archived.attempt_id, archived.try_number) == (before.attempt_id, before.try_number)
    assert archived.try_number >= 1
    assert archived.state in FINISHED
    assert (after.try_number, after.dispatch, after.hostname, after.held) == (before.try_number + 1, 0, None, False)
    assert after.attempt_id.version == 7
    order = [type(event) for event in decision.events]
    assert order.index(events.AttemptArchived) + 1 == order.index(events.AttemptAllocated)
    if before.held:
        assert order[0] is events.HoldEnded
        assert archived.stop_evidence == decision.events[0].evidence != "never_started"


def test_stored_decisions_restore_the_same_state(steps):
    store = MemoryStore()
    for *_, decision, after in steps:
        assert ledger.restore(store, decode_record(encode_record(decision))) == after


def unusual_walk(seed):
    return walk(seed, TASKS, STEPS // 3, external=seed % 2, wrong_times=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_external_tasks_and_wrong_log_times_break_no_invariant(seed):
    store, tokens = MemoryStore(), {}
    for _, _, before, decision, after in unusual_walk(seed):
        check_invariants(before, decision, store)
        assert ledger.restore(store, decode_record(encode_record(decision))) == after
        assert explain(decision) and waiting_for(after)
        row = dict(zip(TABLES.live.columns.keys(), live_row(0, after), strict=True))
        assert replace(state_of(row), **{name: getattr(after, name) for name in WRITERS_OWN}) == after
        assert not after.waiting or after.workload is not None
        if any(type(event) is events.AttemptStarted for event in decision.events):
            assert decision.context.fencing_token > tokens.get(after.task, 0)
            tokens[after.task] = decision.context.fencing_token


def test_the_same_log_gives_the_same_bytes():
    first, second = ([encode_record(step[3]) for step in walk(7, TASKS, STEPS)] for _ in range(2))
    assert first == second


def test_the_walks_reach_every_event_and_every_kind_of_evidence():
    decisions = [step[3] for seed in SEEDS for step in walk(seed, TASKS, STEPS)]
    unusual = [step[3] for seed in SEEDS for step in unusual_walk(seed)]
    reached = {type(event) for decision in decisions + unusual for event in decision.events}
    # A walk follows tasks that exist, from their first command on. These have tests of their own.
    elsewhere = {events.TaskImported, events.TaskForgotten, *events.LockEvent.__args__}
    assert reached == set(events.Event.__args__) - elsewhere
    evidence = {decision.archived.stop_evidence for decision in decisions if decision.archived}
    assert evidence == {"worker_report", "supervisor_ack", "executor_event", "presumed", "never_started"}
