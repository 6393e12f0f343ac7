"""The invariants catch faulty rules, which deciding again with the same rules cannot."""

import json

import pytest
from msgspec.structs import replace

from attemptlog.tools.audit.invariants import Violation, check_invariants
from attemptlog_events import events as ev
from attemptlog_events import ledger
from attemptlog_events.decide import _RULES
from attemptlog_events.decoding import decode_command
from attemptlog_events.rules.transitions import Transition
from attemptlog_events.store import MemoryStore
from attemptlog_events.times import EPOCH
from tests.support.commands import command, running
from tests.support.conformance import CASES, case_commands
from tests.tools.audit.streams import task_in

TASK = task_in(0)


@pytest.fixture
def retry():
    """A running attempt, and the decision that retries it."""
    store = MemoryStore()
    for each in [*running(TASK, retries=1), command("finish", TASK, try_number=1, state="up_for_retry")]:
        before, decision = store.get(TASK.key), ledger.settle(store, decode_command(json.dumps(each).encode()), EPOCH)
    check_invariants(before, decision, MemoryStore())
    return before, decision


def archived(event, **changes):
    return ev.AttemptArchived(replace(event.attempt, **changes))


FAULTS = {
    "no replacement": (1, lambda end, old, new: [end, old]),
    "not archived": (1, lambda end, old, new: [end, new]),
    "follows try 1": (1, lambda end, old, new: [end, old, replace(new, try_number=3)]),
    "UUID of an earlier try": (1, lambda end, old, new: [end, old, replace(new, attempt_id=old.attempt.attempt_id)]),
    "the events give 1": (1, lambda end, old, new: [end]),
    "try 0 was archived": (2, lambda end, old, new: [end, archived(old, try_number=0), new]),
    "a schedule turned": (2, lambda end, old, new: [ev.AttemptScheduled(2, EPOCH)]),
    "a deferral": (3, lambda end, old, new: [end, ev.AttemptSuspended("deferred", EPOCH), old, new]),
    "replaced while it was held": (4, lambda end, old, new: [old, new]),
    "started while it was held": (4, lambda end, old, new: [ev.AttemptStarted("other", 2, 1, EPOCH)]),
    "the archive says": (4, lambda end, old, new: [end, archived(old, stop_evidence="supervisor_ack"), new]),
    "no evidence": (4, lambda end, old, new: [replace(end, evidence="executor_event"), old, new]),
}


@pytest.mark.parametrize("problem", FAULTS)
def test_a_broken_invariant_is_named(retry, problem):
    before, decision = retry
    number, fault = FAULTS[problem]
    end, _, old, new = decision.events
    with pytest.raises(Violation, match=f"invariant {number} is broken: .*{problem}"):
        check_invariants(before, replace(decision, events=tuple(fault(end, old, new))), MemoryStore())


async def test_a_faulty_rule_is_caught_although_the_audit_shares_it(new_stream, monkeypatch):
    def clear_without_waiting(state, command, now):
        return Transition(replace(state, held=False), now).rerun().applied()

    monkeypatch.setitem(_RULES, "clear", clear_without_waiting)
    stream = await new_stream().run([*running(TASK), command("clear", TASK)])
    [finding] = (await stream.audit()).findings
    assert (finding.check, finding.offset, finding.task) == ("invariant", 4, TASK)
    assert finding.problem == "invariant 4 is broken: try 1 was replaced while it was held"


async def test_every_lifecycle_case_passes(new_stream):
    commands = [each for case in CASES for each in case_commands(case)]
    report = await (await new_stream().run(commands, partition=0)).audit()
    assert (report.findings, report.commands) == ([], len(commands))
