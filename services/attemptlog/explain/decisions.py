"""One decision in a few sentences: what happened, what followed from it, and when a retry is due."""

from typing import Final, TypeVar

from attemptlog.explain.external import explain_external
from attemptlog.explain.words import counted, moment, quoted, seconds
from attemptlog_events import events as ev
from attemptlog_events.records import Decision, LiveAttempt

E = TypeVar("E")

# Commands whose actor is a program going about its routine. Naming it in every line would bury the people.
_ROUTINE: Final = frozenset(
    {"schedule", "queue", "start", "heartbeat", "finish", "put-value", "delete-value", "executor-event"}
    | {"heartbeat-timeout", "queue-timeout", "grant", "dispatch", "observe", "withdraw", "log-digest"}
)
_NO_CHANGE: Final = {
    "register": "the task already had this policy",
    "start": "this worker already runs {attempt}",
    "executor-event": "it does not bear on {attempt}, which is {state}",
}


def explain(decision: Decision) -> str:
    """Made from the recorded events alone, so it holds whichever rules made the decision."""
    live = decision.live
    if decision.outcome == "rejected" or live is None:
        sentences = [_rejection(decision) + _sender(decision), _sign_of_life(decision)]
    elif decision.outcome == "unchanged":
        sentences = [_no_change(decision, live) + _sender(decision)]
    elif (external := explain_external(decision, live)) is not None:
        hold = _find(decision, ev.HoldEnded)
        ending = None if hold is None else _stop(decision, hold, "the workload")
        first, *others = filter(None, [ending, *external])
        sentences = [first + _sender(decision), *others]
    else:
        sentences = [_happening(decision, live), _consequence(decision, live), _delay(decision)]
    sentences += map(_clock, decision.events)
    return " ".join(f"{sentence[0].upper()}{sentence[1:]}." for sentence in sentences if sentence)


def _find(decision: Decision, kind: type[E]) -> E | None:
    return next((event for event in decision.events if isinstance(event, kind)), None)


def _attempt(number: int) -> str:
    return f"try {number}" if number else "the task"


def _sender(decision: Decision) -> str:
    parts = [f"sent by {decision.actor}"] if decision.actor and (decision.note or decision.type not in _ROUTINE) else []
    parts += [f"note: {quoted(decision.note)}"] if decision.note else []
    return f" ({'; '.join(parts)})" if parts else ""


def _by(decision: Decision) -> str:
    note = f" with the note {quoted(decision.note)}" if decision.note else ""
    return f"by {decision.actor or 'an unnamed publisher'}{note}"


def _error(error: str | None) -> str:
    return f" with the error {quoted(error)}" if error else ""


def _rejection(decision: Decision) -> str:
    # These two are part of every retry or running clear, and must not read like faults.
    if decision.type == "executor-event" and decision.reason == "archived":
        return "the executor reported the end of an attempt that was already archived, which changed nothing"
    if _find(decision, ev.RestartRequested) and (live := decision.live) is not None:
        return f"try {live.try_number} passed its run timeout, so its worker was told to stop it"
    if decision.reason == "not_running" and (live := decision.live) is not None:
        return (
            f"the worker sent a heartbeat and was told to stop, since try {live.try_number} is {live.state or 'null'}"
        )
    name = f"the {decision.type} command" if decision.type else "a command"
    return f"{name} was rejected as {decision.reason}" + (f": {decision.message}" if decision.message else "")


def _sign_of_life(decision: Decision) -> str | None:
    return "it still counts as a sign of life" if _find(decision, ev.HeartbeatReceived) else None


def _clock(event: ev.Event) -> str | None:
    match event:
        case ev.ClockDoubted():
            return f"its log time, {moment(event.log_time)}, is far behind the task's clock, so one of them is wrong"
        case ev.ClockConfirmed():
            return "its log time shows that the task's clock was right"
        case ev.ClockSetBack():
            return f"its log time shows that the task's clock had run ahead, so that was set back to {moment(event.to)}"
    return None


def _no_change(decision: Decision, live: LiveAttempt) -> str:
    if decision.reason == "duplicate":
        why = "its command_id had already been accepted"
    elif decision.type == "clear" and live.state == "restarting":
        why = f"try {live.try_number} was already cleared and is waiting for its process to stop"
    elif decision.type == "clear":
        why = f"{_attempt(live.try_number)} had not begun and its retry budget was full"
    else:
        template = _NO_CHANGE.get(decision.type or "", "{attempt} was already {state}")
        why = decision.message or template.format(attempt=_attempt(live.try_number), state=live.state or "null")
    return f"the {decision.type} command changed nothing, because {why}"


def _happening(decision: Decision, live: LiveAttempt) -> str:
    attempt = _attempt(live.try_number if decision.archived is None else decision.archived.try_number)
    if (deed := _deed(decision, attempt)) is not None:
        return deed
    if (hold := _find(decision, ev.HoldEnded)) is not None:
        return f"{_stop(decision, hold, attempt)}, after {counted(hold.heartbeats, 'heartbeat')}{_sender(decision)}"
    steps = filter(None, (_step(event, attempt) for event in decision.events))
    return next(steps, f"the {decision.type} command was applied") + _sender(decision)


def _deed(decision: Decision, attempt: str) -> str | None:
    """What an operator does. Who did it and why belongs in the sentence itself."""
    if decision.type == "clear":
        running = ", while its process may still be running" if _find(decision, ev.RestartRequested) else ""
        return f"{attempt} was cleared {_by(decision)}{running}"
    if decision.forgets:
        return f"the task was forgotten {_by(decision)}, with its tries, values and logs"
    if marked := _find(decision, ev.AttemptMarked):
        return f"{attempt} was marked {marked.state} {_by(decision)}"
    if decision.type == "resume":
        failed, resumed = _find(decision, ev.AttemptFailed), _find(decision, ev.AttemptResumed)
        event = " with an event" if resumed and resumed.payload is not None else ""
        return f"the wait of {attempt} was ended{_error(failed.error) if failed else event} {_by(decision)}"
    if decision.type == "orphan" and not _find(decision, ev.HoldEnded):
        return f"{attempt} was declared an orphan {_by(decision)}, while it was queued"
    return None


def _stop(decision: Decision, hold: ev.HoldEnded, attempt: str) -> str:
    """The evidence on which a hold ended."""
    failed = _find(decision, ev.AttemptFailed)
    if concluded := _find(decision, ev.AttemptConcluded):
        if hold.evidence in ("worker_report", "executor_event"):
            return f"the worker reported that every process of {attempt} had gone{_error(concluded.error)}"
    elif hold.evidence == "worker_report":
        return f"the worker reported that {attempt} {_report(decision)}"
    if hold.evidence == "supervisor_ack":
        return f"the supervisor acknowledged that the process of {attempt} had stopped"
    if hold.evidence == "executor_event":
        return (
            f"the executor reported that the workload of {attempt} had gone{_error(failed.error if failed else None)}"
        )
    cause = "was declared an orphan" if decision.type == "orphan" else "passed its heartbeat timeout"
    last = f", last heard from at {moment(hold.last_sign_of_life)}," if hold.last_sign_of_life else ""
    return f"{attempt}{last} {cause}, so its process is presumed, without proof, to have stopped"


def _report(decision: Decision) -> str:
    if failed := _find(decision, ev.AttemptFailed):
        return f"failed{_error(failed.error)}"
    if finished := _find(decision, ev.AttemptFinished):
        return f"ended in {finished.state}{_error(finished.error)}"
    if suspended := _find(decision, ev.AttemptSuspended):
        return "is deferred" if suspended.state == "deferred" else "is awaiting input"
    return "is to be rescheduled" if _find(decision, ev.AttemptRescheduled) else "had ended as it was marked"


def _step(event: ev.Event, attempt: str) -> str | None:
    match event:
        case ev.TaskRegistered(policy=policy):
            return f"the task was registered with retries set to {policy.retries}"
        case ev.TaskImported(imported=state):
            return f"the task was imported at try {state.try_number}, in the state {state.state or 'null'}"
        case ev.AttemptArchived(attempt=archived) if archived.archive_reason == "import":
            return "earlier tries were imported"
        case ev.PolicyReplaced():
            return f"the policy was replaced: retries is {event.policy.retries} and max_tries {event.max_tries}"
        case ev.AttemptScheduled():
            return f"{attempt} was due and was scheduled"
        case ev.AttemptQueued():
            executor = f" on {event.executor}" if event.executor else ""
            return f"{attempt} was queued{executor} as dispatch {event.dispatch}"
        case ev.LocksGranted():
            return f"{attempt} got its locks: {', '.join(map(quoted, event.tokens))}"
        case ev.DispatchAbandoned():
            return f"the worker that claimed {attempt} never started it, so it was scheduled again"
        case ev.QueueTimedOut():
            return f"no worker started {attempt} within its queue timeout, so it was scheduled again"
        case ev.AttemptStarted():
            silence = f"may be silent for {seconds(event.heartbeat_timeout)}"
            return f"{attempt} was started by pid {event.pid} on {event.hostname}, which {silence}"
        case ev.HeartbeatReceived():
            return f"the worker of {attempt} gave a sign of life"
        case ev.AttemptFailed(cause="queue_timeout", error=None):
            return f"{attempt} passed its queue timeout for the third time with no start"
        case ev.AttemptFailed(cause="queue_timeout"):
            return f"{attempt} passed its queue timeout{_error(event.error)}"
        case ev.AttemptFailed():
            return f"the executor reported that the workload of {attempt} had gone before it began{_error(event.error)}"
        case ev.ValueStored(kind="log"):
            digest = f"{counted(event.value['size'], 'byte')}, with the SHA-256 {event.value['sha256']}"
            return f"the log of try {event.try_number}, dispatch {event.key}, was complete: {digest}"
        case ev.ValueStored():
            return f"{attempt} stored the {event.kind} value {quoted(event.key)}"
        case ev.ValuesDeleted():
            return f"{attempt} deleted " + (f"the {event.kind} value {quoted(event.key)}" if event.key else "values")
    return None


def _consequence(decision: Decision, live: LiveAttempt) -> str | None:
    allocated = _find(decision, ev.AttemptAllocated)
    spent = "an infrastructure retry added 1 to max_tries; " if _find(decision, ev.InfraRetrySpent) else ""
    if failed := _find(decision, ev.AttemptFailed):
        callback = f" and the {decision.callback} callback was requested" if decision.callback else ""
        spent += "it had passed its run timeout; " if failed.cause == "run_timeout" else ""
        budget = f"{spent}try {failed.try_number} is {'within' if allocated else 'past'} max_tries {failed.max_tries}"
        return f"{budget}, so {f'it is retried as try {live.try_number}' if allocated else 'the task failed'}{callback}"
    if allocated is None:
        return _continuation(decision, live)
    if allocated.reason == "orphan":
        return f"{spent}an orphan is replaced whatever its budget, so try {live.try_number} was allocated"
    lead = "it was archived, and" if decision.type == "clear" else "that ended the wait of an earlier clear, so"
    return f"{lead} try {live.try_number} was allocated with a fresh retry budget (max_tries {live.max_tries})"


def _continuation(decision: Decision, live: LiveAttempt) -> str | None:
    """What becomes of an attempt that keeps its identity."""
    for event in decision.events:
        match event:
            case ev.RestartRequested():
                return "no replacement is allocated until that process is known to have stopped"
            case ev.DispatchAbandoned() if decision.type == "register":
                return "its locks changed, so it waits for them anew"
            case ev.AttemptReset():
                return (
                    f"it had not begun, so it keeps its identity, waits no longer, and has max_tries {live.max_tries}"
                )
            case ev.AttemptFinished(state="failed"):
                return "the worker asked for no retry, so the retry budget was not consulted"
            case ev.AttemptRescheduled():
                return f"the same attempt goes on at {moment(event.due_at)}"
            case ev.AttemptSuspended():
                until = f", or times out at {moment(event.until)}" if event.until else ""
                return f"the same attempt goes on when it is resumed{until}"
            case ev.AttemptResumed():
                return "the same attempt is scheduled again"
    hold = _find(decision, ev.HoldEnded)
    return f"it stays {live.state}" if hold and hold.evidence != "worker_report" else None


def _delay(decision: Decision) -> str | None:
    allocated = _find(decision, ev.AttemptAllocated)
    if allocated is None or allocated.delay is None or allocated.due_at is None:
        return None
    delay = allocated.delay
    if delay.basis == "requested":
        how = "as the worker requested"
    elif delay.basis == "fixed":
        how = "which is the policy's retry_delay"
    else:
        base, jitter = delay.base or 0, delay.jitter or 0
        cap = f", capped at {seconds(delay.seconds)}" if delay.seconds < base + jitter else ""
        how = f"which is a backoff of {base} s for try {allocated.try_number - 1} plus a jitter of {jitter} s{cap}"
    return f"the retry is due at {moment(allocated.due_at)}, {seconds(delay.seconds)} after the failure, {how}"
