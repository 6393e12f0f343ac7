"""What happened to a task that Airflow dispatches."""

from attemptlog_events import events as ev
from attemptlog_events.records import Decision, LiveAttempt
from attemptlog_events.state import External


def explain_external(decision: Decision, live: LiveAttempt) -> list[str] | None:
    """Its sentences, apart from the end of a hold. None for a decision that any task could have."""
    sentences = [it for event in decision.events if (it := _sentence(event, decision, live))]
    return sentences or None


def _sentence(event: ev.Event, decision: Decision, live: LiveAttempt) -> str | None:
    match event:
        case ev.WorkloadWaiting():
            theirs = _theirs(event.workload.external)
            return f"{theirs} was dispatched, and waits until the workload of try {live.try_number} has gone"
        case ev.WorkloadBegan():
            theirs = _theirs(event.workload.external)
            arrival = "was dispatched" if decision.type == "dispatch" else "had its turn"
            return f"{theirs} {arrival}, and was scheduled as try {event.try_number}"
        case ev.WorkloadWithdrawn():
            return "Airflow withdrew a workload that had not started"
        case ev.RestartRequested(cause="stop"):
            return f"Airflow no longer wants try {live.try_number}, so its worker is told to stop it"
        case ev.ExternalObserved(action=None):
            return f"Airflow has try {live.try_number} as {event.state}"
        case ev.ExternalObserved():
            deed = f"marked {event.state}" if event.action == "marked" else "cleared"
            return f"try {live.try_number} was {deed} in Airflow by {event.by or 'someone whom it did not record'}"
        case ev.AttemptConcluded(state="awaiting_input") if decision.type != "observe":
            return "its outcome is for Airflow to say"
        case ev.AttemptConcluded() if decision.type != "observe":
            return f"its state became {event.state}"
    return None


def _theirs(external: External) -> str:
    return f"Airflow's try {external.try_number} ({external.id})"
