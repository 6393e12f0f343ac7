"""What a decision means to the outside. It needs no state, so any part of a chain gives the same events again."""

from collections.abc import Callable, Iterator
from typing import Any, Final

from attemptlog_events import events as ev
from attemptlog_events.chain import Checkpoint
from attemptlog_events.cloud_events import TYPE_PREFIX, CloudEvent, EventData, Happening, NextAttempt, sequence_of
from attemptlog_events.records import ChainRecord, Decision

# What happened, and the fields of EventData that tell more.
Described = tuple[Happening, dict[str, Any]] | None

_OUTCOMES: Final[dict[str, Happening]] = {
    "success": "succeeded",
    "failed": "failed",
    "skipped": "skipped",
    "upstream_failed": "upstream_failed",
    "removed": "removed",
    "up_for_retry": "retried",
    "up_for_reschedule": "rescheduled",
    "deferred": "deferred",
    "awaiting_input": "awaiting_input",
}
_REPORTS: Final = (ev.AttemptFinished, ev.AttemptFailed, ev.AttemptRescheduled, ev.AttemptSuspended)


def cloud_events(record: ChainRecord, at: Checkpoint, deployment: str) -> Iterator[CloudEvent]:
    if type(record) is not Decision:
        return
    for index, happening, data in happenings(record):
        yield CloudEvent(
            specversion="1.0",
            id=f"{at.hash[:32]}-{index}",
            source=f"/{deployment}/{at.partition}",
            type=TYPE_PREFIX + happening,
            subject=str(data.task),
            time=record.at,
            sequence=sequence_of(at.sequence, index),
            datacontenttype="application/json",
            data=data,
        )


def happenings(decision: Decision) -> Iterator[tuple[int, Happening, EventData]]:
    """Each comes with the index of the recorded event that it tells of."""
    if decision.task is None or decision.live is None:
        return
    attempt = decision.archived or decision.live
    for index, event in enumerate(decision.events):
        if (describe := _DESCRIBE.get(type(event))) and (described := describe(event, decision)):
            happening, details = described
            identity = attempt.attempt_id, attempt.try_number, attempt.max_tries, attempt.dispatch
            details = {"command_id": decision.command_id, "actor": decision.actor, "note": decision.note, **details}
            yield index, happening, EventData(decision.task, *identity, **details)
        if type(event) is ev.AttemptAllocated:
            attempt = decision.live


def _hold_ended(event: ev.HoldEnded, decision: Decision) -> Described:
    if event.evidence == "worker_report" and any(isinstance(it, _REPORTS) for it in decision.events):
        return None
    error = next((it.error for it in decision.events if isinstance(it, ev.AttemptConcluded)), None)
    details = {"stop_evidence": event.evidence, "error": error}
    return "presumed_stopped" if event.evidence == "presumed" else "stopped", details


def _failed(event: ev.AttemptFailed, decision: Decision) -> Described:
    details = {"cause": event.cause, "error": event.error, "callback": decision.callback}
    for later in decision.events:
        if isinstance(later, ev.AttemptAllocated):
            return "retried", details | _successor(later)
    return "failed", details


def _allocated(event: ev.AttemptAllocated, decision: Decision) -> Described:
    if event.reason == "clear":
        # A running attempt was `cleared` earlier, when it was told to stop.
        return "cleared" if decision.type == "clear" else "restarted", _successor(event)
    if event.reason == "orphan":
        return "retried", {"cause": "orphan"} | _successor(event)
    return ("superseded", _successor(event)) if event.reason == "superseded" else None


def _successor(event: ev.AttemptAllocated) -> dict[str, Any]:
    return {"next_attempt": NextAttempt(event.attempt_id, event.try_number, event.due_at)}


def _observed(event: ev.ExternalObserved, decision: Decision) -> Described:
    """Their word, not our verdict, which is `failed` for a try that they will retry too."""
    happening = "cleared" if event.action == "cleared" else _OUTCOMES.get(event.state)
    cause = "mark" if event.action == "marked" else "external"
    return None if happening is None else (happening, {"cause": cause, "actor": event.by or decision.actor})


_DESCRIBE: Final[dict[type[ev.Event], Callable[[Any, Decision], Described]]] = {
    ev.TaskRegistered: lambda e, _: ("registered", {}),
    ev.TaskImported: lambda e, _: ("imported", {}),
    ev.TaskForgotten: lambda e, _: ("forgotten", {}),
    ev.PolicyReplaced: lambda e, _: ("policy_changed", {}),
    ev.AttemptScheduled: lambda e, _: ("scheduled", {}),
    ev.QueueTimedOut: lambda e, _: ("scheduled", {"cause": "queue_timeout"}),
    ev.DispatchAbandoned: lambda e, _: ("scheduled", {"cause": "abandoned"}),
    ev.LocksGranted: lambda e, _: ("locks_granted", {}),
    ev.AttemptQueued: lambda e, _: ("queued", {"executor": e.executor}),
    ev.AttemptStarted: lambda e, _: (
        "started",
        {"hostname": e.hostname, "pid": e.pid, "fencing_token": e.fencing_token or None},
    ),
    ev.HoldEnded: _hold_ended,
    ev.AttemptFinished: lambda e, _: (_OUTCOMES[e.state], {"cause": "worker", "error": e.error}),
    ev.AttemptFailed: _failed,
    ev.AttemptMarked: lambda e, _: (_OUTCOMES[e.state], {"cause": "mark"}),
    ev.AttemptRescheduled: lambda e, _: ("rescheduled", {"due_at": e.due_at}),
    ev.AttemptSuspended: lambda e, _: (_OUTCOMES[e.state], {"due_at": e.until}),
    ev.AttemptResumed: lambda e, _: ("resumed", {}),
    ev.RestartRequested: lambda e, _: ("cleared" if e.cause is None else "stop_requested", {"cause": e.cause}),
    ev.AttemptReset: lambda e, _: ("cleared", {}),
    ev.AttemptAllocated: _allocated,
    ev.WorkloadWaiting: lambda e, _: ("held_back", {}),
    ev.WorkloadBegan: lambda e, _: ("scheduled", {}),
    ev.WorkloadWithdrawn: lambda e, _: ("withdrawn", {}),
    ev.ExternalObserved: _observed,
}
# Bookkeeping, payloads, and what another event of the same decision tells.
SILENT: Final = frozenset(
    {
        ev.HeartbeatReceived,
        ev.InfraRetrySpent,
        ev.AttemptArchived,
        ev.CallbackRequested,
        ev.ValueStored,
        ev.ValuesDeleted,
        ev.CommandRemembered,
        ev.ClockDoubted,
        ev.ClockConfirmed,
        ev.ClockSetBack,
        ev.AttemptConcluded,
        ev.SlotTaken,
        ev.SlotFreed,
    }
)
