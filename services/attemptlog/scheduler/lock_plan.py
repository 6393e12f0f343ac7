"""Whose turn it is at the locks. It is only a plan, from tables that may lag: each lock's writer keeps its limit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from attemptlog_events.rules.locks import has_room
from attemptlog_events.state import Slot
from attemptlog_projections.locks import Waiter


def next_in_turn(slots: Sequence[Slot], waiters: Sequence[Waiter]) -> Iterator[Waiter]:
    """Those of the waiters, given by priority and age, that should take slots now.

    Slots are taken in the order of their locks' names, so those who have some and wait for more form no circle.
    They come first here, or a place kept for an earlier waiter could close one.
    """
    limits: defaultdict[str, list[int]] = defaultdict(list)
    by_attempt: defaultdict[object, list[Slot]] = defaultdict(list)
    for slot in slots:
        limits[slot.lock].append(slot.limit)
        by_attempt[slot.attempt_id].append(slot)
    taken = {waiter.task: {it.lock for it in by_attempt[waiter.attempt_id] if waiter.has(it)} for waiter in waiters}

    for waiter in waiters:
        missing = sorted(waiter.locks.keys() - taken[waiter.task])
        if taken[waiter.task] and (not missing or has_room(limits[missing[0]], waiter.locks[missing[0]])):
            yield waiter
    for waiter in sorted(waiters, key=lambda it: not taken[it.task]):
        if not taken[waiter.task] and all(has_room(limits[name], limit) for name, limit in waiter.locks.items()):
            yield waiter
        # Also one that cannot go yet keeps its places, so that a task with several locks is not passed for ever.
        for name in waiter.locks.keys() - taken[waiter.task]:
            limits[name].append(waiter.locks[name])
