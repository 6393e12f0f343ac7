"""Creating a task and changing its policy."""

from datetime import datetime

from attemptlog_events.commands import PolicyFields, Register
from attemptlog_events.events import PolicyReplaced, TaskRegistered
from attemptlog_events.identity import new_attempt_id
from attemptlog_events.rules.ruling import UNCHANGED, Ruling, applied
from attemptlog_events.state import Policy, TaskState


def register(state: TaskState | None, command: Register, now: datetime) -> Ruling:
    policy = policy_of(command)
    if state is None:
        return applied(TaskRegistered(command.task, policy, new_attempt_id(command.task, 0, now), now))
    if policy == state.policy:
        return UNCHANGED
    return applied(PolicyReplaced(policy, max(0, state.max_tries + policy.retries - state.policy.retries)))


def policy_of(fields: PolicyFields) -> Policy:
    return Policy(*[fields.__dict__[name] for name in Policy.__struct_fields__])
