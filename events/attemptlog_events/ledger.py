"""Deciding commands against a store, and restoring a store from decisions."""

from datetime import datetime
from typing import Final

from msgspec.structs import replace

from attemptlog_events.commands import Acquire, Command, Release
from attemptlog_events.decide import RULES_VERSION, decide, decide_lock
from attemptlog_events.decoding import InvalidCommand
from attemptlog_events.events import (
    AttemptArchived,
    CallbackRequested,
    Event,
    LockEvent,
    TaskForgotten,
    ValuesDeleted,
    ValueStored,
)
from attemptlog_events.evolve import changed, evolve_all
from attemptlog_events.identity import millisecond_of
from attemptlog_events.records import Decision, Link, LiveAttempt, LockDecision, Position, RunContext
from attemptlog_events.rules.clock import read_clock
from attemptlog_events.rules.forget import generation_at, successor_after
from attemptlog_events.rules.locks import slot_for
from attemptlog_events.rules.ruling import Ruling
from attemptlog_events.state import TaskState
from attemptlog_events.store import Store

_TIMED: Final = frozenset({"heartbeat-timeout", "queue-timeout", "orphan", "schedule"})


def settle(
    store: Store,
    command: Command,
    log_time: datetime,
    origin: Position | None = None,
    link: Link | None = None,
    forwarded: bool = False,
    *,
    rules: int = RULES_VERSION,
    sequence: int = 0,
) -> Decision:
    """Decides a command and applies the result to the store. `sequence` stands in for that of a link."""
    if link is not None:
        sequence = link.sequence
    if type(command) is Acquire or type(command) is Release:
        return replace(_settle_lock(store, command, log_time, sequence), origin=origin, forwarded=forwarded, link=link)
    task = command.task
    key = task.key
    state = store.get(key)
    if state is None:
        generation = generation_at(store.successor(key), log_time)
        now, ruling = log_time, decide(None, command, log_time, store, rules=rules, generation=generation)
    elif log_time >= state.clock and state.doubted_time is None:
        now, ruling = log_time, decide(state, command, log_time, store, sequence=sequence, rules=rules)
    elif rules == 1:
        now, ruling = state.clock, decide(state, command, state.clock, store, rules=rules)
    else:
        now, ruling = _decide_with_times_at_odds(state, command, log_time, store, sequence)
    events = ruling.events
    # The decision that forgets a task names the attempt that was live until then.
    state = _apply(store, key, state, events, now) or state
    archived = callback = None
    for event in events:
        if type(event) is AttemptArchived and event.attempt.archive_reason != "import":
            archived = event.attempt
        elif type(event) is CallbackRequested:
            callback = event.callback
    running = state if command.type == "start" and ruling.outcome != "rejected" else None
    return Decision(
        command.type,
        task,
        command.command_id,
        now,
        ruling.outcome,
        ruling.reason,
        ruling.message,
        callback,
        None if state is None else live_attempt(state),
        archived,
        origin,
        events,
        command.actor,
        command.note,
        None if running is None else running.hold_timeout,
        None if running is None else _run_context(running),
        forwarded,
        link,
    )


def refuse(
    error: InvalidCommand, log_time: datetime, origin: Position | None = None, link: Link | None = None
) -> Decision:
    """The decision on a malformed command. It touches no task, not even its clock."""
    return Decision(
        type=error.type,
        task=error.task,
        command_id=error.command_id,
        at=log_time,
        outcome="rejected",
        reason="invalid",
        message=str(error),
        callback=None,
        live=None,
        archived=None,
        origin=origin,
        link=link,
    )


def restore(store: Store, decision: Decision) -> TaskState | None:
    """Applies a recorded decision without deciding again, so it holds whichever rules made it."""
    if type(decision) is LockDecision:
        _apply_to_lock(store, decision.events)
    if decision.task is None or decision.live is None:
        return None
    key = decision.task.key
    return _apply(store, key, store.get(key), decision.events, decision.at)


def live_attempt(state: TaskState) -> LiveAttempt:
    return LiveAttempt(
        state.attempt_id,
        state.try_number,
        state.state,
        state.max_tries,
        state.dispatch,
        state.due_at,
        state.log_try_number,
    )


def _decide_with_times_at_odds(
    state: TaskState, command: Command, log_time: datetime, store: Store, sequence: int
) -> tuple[datetime, Ruling]:
    now, correction = read_clock(state, log_time)
    if correction is not None:
        state = changed(state, correction)
    ruling = decide(state, command, now, store, sequence=sequence)
    # Either time may be the wrong one, so a thing is due only if it is due by both.
    if command.type in _TIMED and (earlier := decide(state, command, log_time, store)).reason == "not_due":
        ruling = earlier
    return now, ruling if correction is None else replace(ruling, events=(correction, *ruling.events))


def _settle_lock(store: Store, command: Acquire | Release, now: datetime, sequence: int) -> LockDecision:
    ruling = decide_lock(store.slots(command.lock), command, now, sequence)
    _apply_to_lock(store, ruling.events)
    slot = slot_for(store.slots(command.lock), command) if isinstance(command, Acquire) else None
    return LockDecision(
        type=command.type,
        task=None,
        command_id=command.command_id,
        at=now,
        outcome=ruling.outcome,
        reason=ruling.reason,
        message=ruling.message,
        callback=None,
        live=None,
        archived=None,
        origin=None,
        events=ruling.events,
        actor=command.actor,
        note=command.note,
        lock=command.lock,
        token=None if slot is None else slot.token,
    )


def _apply_to_lock(store: Store, events: tuple[Event, ...]) -> None:
    for event in events:
        if not isinstance(event, LockEvent):
            raise ValueError(f"{type(event).__name__} cannot happen to a lock")
        store.change_slot(event)


def _apply(
    store: Store, key: str, state: TaskState | None, events: tuple[Event, ...], now: datetime
) -> TaskState | None:
    state = evolve_all(state, events, now)
    if state is not None:
        store.put(key, state)
    for event in events:
        if type(event) is AttemptArchived:
            store.archive(key, event.attempt)
        elif type(event) is ValueStored or type(event) is ValuesDeleted:
            store.change_value(key, event)
        elif type(event) is TaskForgotten:
            store.forget(key, successor_after(event, store.successor(key)), millisecond_of(event.at))
    return state


def _run_context(state: TaskState) -> RunContext:
    deferral = state.deferral if state.resumed else None
    return RunContext(
        state.registered_at,
        state.start_date,
        state.policy.logical_date,
        state.reschedule_count,
        deferral,
        state.resume_event,
        state.fencing_token,
        state.lock_tokens if state.granted_dispatch == state.dispatch else None,
        state.run_timeout,
    )
