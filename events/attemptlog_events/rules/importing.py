"""Taking over a task, with its history, from another system."""

from collections.abc import Iterable
from datetime import datetime
from typing import Final
from uuid import UUID

from attemptlog_events.commands import Import, ImportedAttempt, ImportHistory
from attemptlog_events.events import AttemptArchived, TaskImported
from attemptlog_events.identity import new_attempt_id
from attemptlog_events.policy import policy_of
from attemptlog_events.rules.ruling import UNCHANGED, Ruling, applied, rejected
from attemptlog_events.state import Archive, ArchivedAttempt, TaskState
from attemptlog_events.vocabulary import FINISHED, SUSPENDED

_EXISTS: Final = "the task already exists and was left alone"
ALREADY_IMPORTED: Final = "the task was imported earlier and was left alone"


def import_task(state: TaskState | None, command: Import, now: datetime, generation: int = 0) -> Ruling:
    if state is not None:
        # Rejected, so that its id is not remembered: `duplicate` must mean that this very import created the task.
        return rejected("exists", _EXISTS if state.imported_at_try is None else ALREADY_IMPORTED)
    imported = _imported_state(command, now, generation)
    history = _archived(imported, command.history, now)
    return _conflict(imported, history) or applied(TaskImported(imported), *map(AttemptArchived, history))


def import_history(state: TaskState, command: ImportHistory, now: datetime, archive: Archive) -> Ruling:
    if state.imported_at_try is None:
        return rejected("invalid_state", "the task was not imported")
    key = state.task.key
    history = _archived(state, command.history, now)
    if conflict := _conflict(state, history):
        return conflict
    history = [attempt for attempt in history if not archive.has_archived(key, attempt.try_number)]
    for attempt in history:
        if archive.archived_try(key, attempt.attempt_id) is not None:
            return rejected("invalid", f"history: the id of try {attempt.try_number} belongs to another try")
    return applied(*map(AttemptArchived, history)) if history else UNCHANGED


def _imported_state(command: Import, now: datetime, generation: int) -> TaskState:
    live, policy = command.live, policy_of(command.policy)
    held = live.state in ("running", "restarting")
    pending = live.state in (None, "up_for_retry") or live.try_number == 0
    # A scheduled attempt that has started before is returning from a deferral or a reschedule.
    dispatched = not pending and (live.state != "scheduled" or live.start_date is not None)
    ran = dispatched and (held or live.start_date is not None)
    return TaskState(
        task=command.task,
        policy=policy,
        registered_at=now,
        clock=now,
        attempt_id=live.attempt_id or new_attempt_id(command.task, live.try_number, now, generation),
        try_number=live.try_number,
        max_tries=live.max_tries,
        state_since=(live.end_date if live.state in FINISHED else None) or now,
        state=live.state,
        imported_at_try=live.try_number,
        generation=generation,
        dispatch=int(dispatched),
        queued_at=None if pending else live.queued_at or (now if live.state == "queued" else None),
        due_at=live.due_at if live.state in ("up_for_retry", "up_for_reschedule") else None,
        start_date=None if live.state in (None, "up_for_retry") else live.start_date,
        end_date=live.end_date if live.state in FINISHED else None,
        hostname=None if pending else live.hostname,
        pid=None if pending else live.pid,
        held=held,
        hold_timeout=policy.heartbeat_timeout if held else None,
        # The worker could not reach us before, so its silence counts from the import.
        last_sign_of_life=now if held else live.last_heartbeat_at,
        stop_evidence="unknown" if ran else "never_started",
        deferral=live.deferral,
        deferred_until=live.deferred_until if live.state in SUSPENDED else None,
        resumed=live.deferral is not None and live.state in ("scheduled", "queued", "running"),
    )


def _archived(state: TaskState, history: Iterable[ImportedAttempt], now: datetime) -> list[ArchivedAttempt]:
    return [
        ArchivedAttempt(
            attempt_id=attempt.attempt_id or new_attempt_id(state.task, attempt.try_number, now, state.generation),
            try_number=attempt.try_number,
            state=attempt.state if attempt.state is not None and attempt.state in FINISHED else "failed",
            archive_reason="import",
            stop_evidence="unknown",
            max_tries=attempt.max_tries,
            archived_at=now,
            hostname=attempt.hostname,
            pid=attempt.pid,
            queued_at=attempt.queued_at,
            start_date=attempt.start_date,
            end_date=attempt.end_date,
        )
        for attempt in sorted(history, key=lambda attempt: attempt.try_number)
        if attempt.try_number > 0
    ]


def _conflict(state: TaskState, history: list[ArchivedAttempt]) -> Ruling | None:
    tries: set[int] = set()
    ids: set[UUID] = {state.attempt_id}
    for attempt in history:
        number = attempt.try_number
        if number >= (state.imported_at_try or 0):
            return rejected("invalid", f"history: try {number} is not below the imported live try")
        if number in tries or attempt.attempt_id in ids:
            return rejected("invalid", f"history: try {number} repeats the number or the id of another attempt")
        tries.add(number)
        ids.add(attempt.attempt_id)
    return None
