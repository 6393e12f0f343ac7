"""Locks. A lock's own writer gives out its slots, and a task's writer starts no dispatch that lacks its own."""

from collections.abc import Sequence
from datetime import datetime

from attemptlog_events.commands import Acquire, Grant, Release
from attemptlog_events.events import LocksGranted, SlotFreed, SlotTaken
from attemptlog_events.rules.ruling import UNCHANGED, Ruling, applied, invalid_state, rejected
from attemptlog_events.state import Slot, TaskState
from attemptlog_events.vocabulary import FINISHED


def acquire(slots: Sequence[Slot], command: Acquire, now: datetime, sequence: int) -> Ruling:
    if slot_for(slots, command) is not None:
        return UNCHANGED
    if not has_room([slot.limit for slot in slots], command.limit):
        return rejected("locked", f"all slots of the lock {command.lock!r} are taken")
    assert command.attempt_id is not None and command.dispatch is not None
    token = max([sequence, 1, *(slot.token + 1 for slot in slots)])
    slot = Slot(command.lock, token, command.limit, command.task, command.attempt_id, command.dispatch, now)
    return applied(SlotTaken(slot))


def release(slots: Sequence[Slot], command: Release) -> Ruling:
    """By token, so that a late release cannot free a later holder's slot."""
    return (
        applied(SlotFreed(command.lock, command.token)) if any(it.token == command.token for it in slots) else UNCHANGED
    )


def grant(state: TaskState, command: Grant, now: datetime) -> Ruling:
    if state.state not in ("scheduled", "queued"):
        return invalid_state(state, command)
    if command.for_dispatch != state.next_start:
        return rejected("stale_dispatch", f"the slots are for dispatch {command.for_dispatch}, not {state.next_start}")
    if command.tokens.keys() != (state.policy.locks or {}).keys():
        return rejected("locked", "the slots are not those of the locks that the task's policy names")
    return applied(LocksGranted(command.for_dispatch, command.tokens, now)) if state.awaits_locks else UNCHANGED


def has_unclaimed_slots(state: TaskState) -> bool:
    """Whether it has its slots, and only its publisher can queue it. Nothing else would show that one to be gone."""
    return state.state == "scheduled" and state.policy.run is None and state.granted_dispatch == state.next_start


def has_room(holders: Sequence[int], limit: int) -> bool:
    """`holders` are the limits that the present holders named. Where tasks disagree, the lowest holds."""
    return len(holders) < min([limit, *holders])


def slot_for(slots: Sequence[Slot], command: Acquire) -> Slot | None:
    holder = (command.task, command.attempt_id, command.dispatch)
    return next((it for it in slots if (it.task, it.attempt_id, it.dispatch) == holder), None)


def is_over(dispatch: int, live_dispatch: int, try_number: int, state: str | None, held: bool) -> bool:
    """Whether this dispatch of the live attempt is not held and can never start. Once true, it stays true."""
    if live_dispatch != dispatch:
        # A finished try 0 can be cleared and go on under the same UUID. Any other finished try is replaced.
        return live_dispatch > dispatch or (state in FINISHED and not held and try_number > 0)
    return not held and state != "queued"
