"""Turning Airflow's workloads and rows into jobs."""

import uuid
from collections.abc import Hashable
from functools import partial
from typing import Any
from uuid import UUID

from attemptlog.airflow.options import Options
from attemptlog.airflow.records import ONE_OFFS, Job, Try
from attemptlog_events import limits
from attemptlog_events.task import Task


def try_of(ti: Any) -> Try:
    return Try(
        Task(ti.dag_id, ti.run_id, ti.task_id, -1 if ti.map_index is None else ti.map_index), ti.id, ti.try_number
    )


def job_for(key: Hashable, workload: Any, options: Options, signer: Any) -> Job:
    """Raises BadInput for an `executor_config` that cannot be followed."""
    name, region = uuid.uuid4().hex, None
    if (ti := getattr(workload, "ti", None)) is not None:
        theirs, policy = try_of(ti), options.policy(name, ti.queue, ti.priority_weight, ti.executor_config)
        # From 3.4 on, it tells the passes of a loop apart.
        if (region_id := getattr(ti, "region_id", None)) not in (None, UUID(int=0)):
            region = f"{region_id}/{ti.region_index}"
    else:
        kind = "callbacks" if hasattr(workload, "callback") else "connection-tests"
        theirs = Try(Task(ONE_OFFS, kind, str(workload.key.id)), UUID(str(workload.key.id)), 1)
        # As in Airflow, they go before any task.
        policy = options.policy(name, getattr(workload, "queue", None), limits.INTEGER)
    return Job(key, theirs, name, policy, region, partial(_with_new_token, workload, str(theirs.id), signer))


def job_for_started(key: Hashable, ti: Any) -> Job:
    """For an adopted try that needs no workload any more."""
    return Job(key, try_of(ti), uuid.uuid4().hex)


def _with_new_token(workload: Any, subject: str, signer: Any) -> bytes:
    """Airflow refuses a token that has expired during a wait, and that would cost the task a retry."""
    text: str = workload.model_copy(update={"token": workload.generate_token(subject, signer)}).model_dump_json()
    return text.encode()
