"""Deciding commands against a store, and restoring a store from decisions."""

from datetime import datetime

from attemptlog_events.commands import Command
from attemptlog_events.decide import decide
from attemptlog_events.decoding import InvalidCommand
from attemptlog_events.events import AttemptArchived, CallbackRequested, Event, ValuesDeleted, ValueStored
from attemptlog_events.evolve import evolve_all
from attemptlog_events.records import Decision, Link, LiveAttempt, Position, RunContext
from attemptlog_events.state import TaskState
from attemptlog_events.store import Store


def settle(
    store: Store,
    command: Command,
    log_time: datetime,
    origin: Position | None = None,
    link: Link | None = None,
    forwarded: bool = False,
) -> Decision:
    """Decides a command and applies the result to the store."""
    task = command.task
    key = task.key
    state = store.get(key)
    now = log_time if state is None or log_time >= state.clock else state.clock
    ruling = decide(state, command, now, store)
    events = ruling.events
    state = _apply(store, key, state, events, now)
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
    )
