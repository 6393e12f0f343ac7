import random
from datetime import UTC, datetime
from uuid import UUID

import pytest

from attemptlog import Task
from attemptlog.scheduler.lock_plan import next_in_turn
from attemptlog_events.rules.locks import has_room
from attemptlog_events.state import Slot
from attemptlog_projections.locks import Waiter


def waiter(number, **locks):
    return Waiter(Task("d", "r", str(number)), UUID(int=number), 1, locks)


def slot(holder, name):
    return Slot(name, 1, holder.locks[name], holder.task, holder.attempt_id, 1, datetime.now(UTC))


def test_the_first_waiters_get_the_free_slots():
    holder, *waiting = (waiter(number, db=3) for number in range(5))
    assert list(next_in_turn([slot(holder, "db")], waiting)) == waiting[:2]


def test_a_waiter_for_two_locks_is_not_passed_on_the_free_one():
    holder, both, later, unrelated = waiter(0, a=1), waiter(1, a=1, b=1), waiter(2, b=1), waiter(3, c=1)
    assert list(next_in_turn([slot(holder, "a")], [both, later, unrelated])) == [unrelated]


def test_one_that_has_some_of_its_slots_goes_before_an_earlier_one():
    earlier, halfway = waiter(0, a=1, b=1), waiter(1, a=1, b=1)
    assert list(next_in_turn([slot(halfway, "a")], [earlier, halfway])) == [halfway]


@pytest.mark.parametrize("seed", range(20))
def test_everyone_is_served_though_schedulers_race_and_die_halfway(seed):
    dice = random.Random(seed)
    waiting = [
        waiter(it, **{name: dice.randint(1, 3) for name in dice.sample("abcd", dice.randint(1, 3))}) for it in range(30)
    ]
    slots = []

    def take_next(it):
        missing = sorted(it.locks.keys() - {taken.lock for taken in slots if it.has(taken)})
        if missing and has_room([taken.limit for taken in slots if taken.lock == missing[0]], it.locks[missing[0]]):
            slots.append(slot(it, missing[0]))
        return not missing

    for turn in range(500):
        if turn < 40:
            take_next(dice.choice(waiting))
        for it in list(next_in_turn(slots, waiting)):
            if take_next(it) and len(waiting) > (turn < 40):
                waiting.remove(it)
                slots = [taken for taken in slots if not it.has(taken)]
    assert (waiting, slots) == ([], [])
