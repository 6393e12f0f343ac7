"""The moves that several rules share: allocate, rerun, fail, platform failure and stopped."""

from datetime import datetime, timedelta

from attemptlog_events.events import (
    AttemptAllocated,
    AttemptArchived,
    AttemptFailed,
    CallbackRequested,
    Event,
    HoldEnded,
    InfraRetrySpent,
    RetryDelay,
)
from attemptlog_events.evolve import changed
from attemptlog_events.identity import new_attempt_id
from attemptlog_events.rules.retry_delay import retry_delay
from attemptlog_events.rules.ruling import Ruling
from attemptlog_events.state import ArchivedAttempt, TaskState
from attemptlog_events.vocabulary import FINISHED, ArchiveReason, FailureCause, State, StopEvidence


class Transition:
    """Collects the events of one decision, so that each move sees the state that the one before it left."""

    def __init__(self, state: TaskState, now: datetime) -> None:
        self.state = state
        self.now = now
        self._events: list[Event] = []

    def applied(self) -> Ruling:
        return Ruling("applied", tuple(self._events))

    def end_hold(self, evidence: StopEvidence) -> "Transition":
        if self.state.held:
            self.record(hold_ended(self.state, evidence))
        return self

    def stopped(self, evidence: StopEvidence, cause: FailureCause, error: str | None = None) -> "Transition":
        """The attempt's process has gone."""
        self.end_hold(evidence)
        if self.state.stop_cause == "run_timeout":
            return self.fail(
                "run_timeout", f"ran longer than its run_timeout of {self.state.run_timeout:g} s", callback=True
            )
        if self.state.state == "restarting":
            return self.rerun()
        if self.state.state in FINISHED:
            return self
        return self.platform_failure(cause, error)

    def rerun(self) -> "Transition":
        return self.allocate("clear", max_tries=self.state.try_number + self.state.policy.retries)

    def platform_failure(self, cause: FailureCause, error: str | None = None) -> "Transition":
        return self.spend_infra_retry().fail(cause, error, callback=True)

    def spend_infra_retry(self) -> "Transition":
        if self.state.infra_retries_spent < self.state.policy.infra_retries:
            self.record(InfraRetrySpent(self.state.max_tries + 1))
        return self

    def fail(
        self,
        cause: FailureCause,
        error: str | None,
        *,
        callback: bool,
        end_date: datetime | None = None,
        requested_delay: float | None = None,
    ) -> "Transition":
        failed = self.state
        end_date = end_date or self.now
        retries = failed.try_number <= failed.max_tries
        self.record(AttemptFailed(cause, failed.try_number, failed.max_tries, end_date, self.now, error))
        if retries:
            delay = retry_delay(failed.task, failed.policy, failed.try_number, requested_delay)
            # The worker's clock may be hours off, but the end lies between its last sign of life and now.
            since = min(max(end_date, failed.last_sign_of_life or end_date), self.now)
            self.allocate("retry", due_at=since + timedelta(seconds=delay.seconds), delay=delay)
        if callback:
            self.record(CallbackRequested("retry" if retries else "failure", failed.attempt_id, failed.try_number))
        return self

    def allocate(
        self,
        reason: ArchiveReason,
        *,
        max_tries: int | None = None,
        due_at: datetime | None = None,
        delay: RetryDelay | None = None,
    ) -> "Transition":
        """Archives (A,N) and creates (B,N+1)."""
        old, now = self.state, self.now
        number = old.try_number + 1
        budget = old.max_tries if max_tries is None else max_tries
        attempt_id = new_attempt_id(old.task, number, now, old.generation)
        allocated = AttemptAllocated(attempt_id, number, reason, budget, now, due_at, delay)
        return self.archive(reason, old.state).record(allocated)

    def archive(self, reason: ArchiveReason, outcome: State | None) -> "Transition":
        """Every replacement of an attempt passes through here."""
        old, now = self.state, self.now
        if old.held or old.try_number < 1:
            raise RuntimeError(f"a rule tried to replace try {old.try_number} of {old.task} (held: {old.held})")
        archived = ArchivedAttempt(
            attempt_id=old.attempt_id,
            try_number=old.try_number,
            state=outcome if outcome is not None and outcome in FINISHED else "failed",
            archive_reason=reason,
            stop_evidence=old.stop_evidence,
            max_tries=old.max_tries,
            archived_at=now,
            dispatch=old.dispatch,
            hostname=old.hostname,
            pid=old.pid,
            queued_at=old.queued_at,
            start_date=old.start_date,
            end_date=old.end_date or now,
            error=old.error,
            run=old.run,
            external=old.external,
        )
        return self.record(AttemptArchived(archived))

    def record(self, event: Event) -> "Transition":
        self._events.append(event)
        self.state = changed(self.state, event)
        return self


def hold_ended(state: TaskState, evidence: StopEvidence) -> HoldEnded:
    return HoldEnded(evidence, state.heartbeats, state.last_sign_of_life)
