from uuid import uuid4

import pytest

from attemptlog import Task
from attemptlog_events.records import decode_record, encode_record
from attemptlog_events.rules import locks
from tests.events.conftest import after
from tests.support.commands import OWNER, command, launch
from tests.support.walk import walk


def is_over(state, dispatch):
    return locks.is_over(dispatch, state.dispatch, state.try_number, state.state, state.held)


def acquire(task, limit):
    return command("acquire", task, lock="db", limit=limit, attempt_id=uuid4(), dispatch=1)


def grant(task, dispatch=1, **tokens):
    return command("grant", task, try_number=1, for_dispatch=dispatch, tokens=tokens or {"db": 7})


def test_a_lock_gives_out_no_more_than_its_limit(send, task):
    first = acquire(task, 2)
    taken = [send(it) for it in (first, first, acquire(task, 2), acquire(task, 2))]
    assert [(it.outcome, it.token) for it in taken] == [
        ("applied", 1),
        ("unchanged", 1),
        ("applied", 2),
        ("rejected", None),
    ]
    release = command("release", task, lock="db", token=1)
    assert [send(it).outcome for it in (release, acquire(task, 2), release)] == ["applied", "applied", "unchanged"]
    assert decode_record(encode_record(taken[0])) == taken[0]
    assert b'"kind":"lock"' in encode_record(taken[0])


@pytest.mark.parametrize(("holder", "comer"), [(1, 3), (3, 1)])
def test_where_tasks_disagree_the_lowest_limit_holds(send, task, holder, comer):
    assert send(acquire(task, holder), acquire(task, comer)).reason == "locked"


def test_a_start_needs_the_locks_of_its_own_dispatch(send, task):
    assert send(command("register", task, locks={"db": 1}), *launch(task)).reason == "locked"
    assert send(command("queue-timeout", task), at=after(1000)).reason == "not_due"
    assert send(grant(task, other=7), at=after(1000)).reason == "locked"
    assert send(grant(task), launch(task)[-1], at=after(1000)).context.lock_tokens == {"db": 7}
    send(command("finish", task, try_number=1, state="deferred", **OWNER), command("resume", task), at=after(1000))
    assert send(grant(task), at=after(1000)).reason == "stale_dispatch"
    assert send(*launch(task)[1:], at=after(1000)).reason == "locked"


def test_other_locks_in_the_policy_end_the_dispatch_that_had_the_old_ones(send, store, task):
    send(command("register", task, locks={"db": 1}), *launch(task)[:2], grant(task))
    assert not is_over(store.get(task.key), 1)
    send(command("register", task, locks={"db": 1, "disk": 1}))
    assert is_over(store.get(task.key), 1)
    assert send(*launch(task)[1:]).reason == "locked"


@pytest.mark.parametrize("seed", range(10))
def test_a_dispatch_that_is_over_stays_over(seed):
    over = set()
    for *_, state in walk(seed, [Task("d", "r", "t")], 1000):
        for dispatch in range(1, state.dispatch + 3):
            if is_over(state, dispatch):
                assert not (state.held and state.dispatch == dispatch)
                over.add((state.attempt_id, dispatch))
            else:
                assert (state.attempt_id, dispatch) not in over
    assert over
