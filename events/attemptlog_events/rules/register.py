"""Creating a task and changing its policy."""

from datetime import datetime
from typing import Final

import msgspec

from attemptlog_events.commands import Register
from attemptlog_events.events import DispatchAbandoned, PolicyReplaced, TaskRegistered
from attemptlog_events.identity import new_attempt_id
from attemptlog_events.policy import policy_of, policy_values
from attemptlog_events.rules.ruling import UNCHANGED, Ruling, applied
from attemptlog_events.state import TaskState

_encode: Final = msgspec.json.Encoder(order="sorted").encode


def register(state: TaskState | None, command: Register, now: datetime, generation: int = 0) -> Ruling:
    policy = policy_of(command)
    if state is None:
        attempt_id = new_attempt_id(command.task, 0, now, generation)
        return applied(TaskRegistered(command.task, policy, attempt_id, now, generation))
    # As bytes, because in Python 0 equals False.
    if _encode(policy_values(policy)) == _encode(policy_values(state.policy)):
        return UNCHANGED
    replaced = PolicyReplaced(policy, max(0, state.max_tries + policy.retries - state.policy.retries))
    if state.state in ("scheduled", "queued") and (policy.locks or {}) != (state.policy.locks or {}):
        # Slots may have been taken for that dispatch under the old policy, and it must not start on them.
        return applied(replaced, DispatchAbandoned(state.next_start, now))
    return applied(replaced)
