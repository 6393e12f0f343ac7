"""How long a retry waits. The jitter matches Airflow's, so an imported task keeps its timing."""

import math
from hashlib import sha1
from typing import Final

from attemptlog_events.events import RetryDelay
from attemptlog_events.state import Policy
from attemptlog_events.task import Task

_LONGEST_BACKOFF: Final = 86400


def retry_delay(task: Task, policy: Policy, failed_try: int, requested: float | None = None) -> RetryDelay:
    if requested is not None:
        return RetryDelay(requested, "requested")
    if policy.retry_backoff <= 0 or policy.retry_backoff == 1:
        return RetryDelay(policy.retry_delay, "fixed")
    try:
        base = max(1, math.ceil(policy.retry_delay * policy.retry_backoff ** (failed_try - 1)))
    except OverflowError:
        base = _LONGEST_BACKOFF
    # Beyond the cap, a larger base gives the same delay.
    base = min(base, _LONGEST_BACKOFF)
    seed = f"{task.dag_id}#{task.task_id}#{policy.logical_date}#{failed_try}"
    jitter = int.from_bytes(sha1(seed.encode(), usedforsecurity=False).digest()) % base
    seconds = min(base + jitter, _LONGEST_BACKOFF, policy.max_retry_delay or _LONGEST_BACKOFF)
    return RetryDelay(float(seconds), "backoff", base, jitter)
