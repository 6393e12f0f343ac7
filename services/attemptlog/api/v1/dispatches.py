"""The open dispatches of external tasks."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime

from fastapi import APIRouter

from attemptlog.api.shared.auth import LimitedReader
from attemptlog.api.shared.context import Context
from attemptlog.api.shared.parameters import Fresh, NamedTask
from attemptlog.client.dispatches import Dispatches, DispatchView
from attemptlog.tables.database import reading
from attemptlog_events.state import TaskState
from attemptlog_projections.queries import get_task
from attemptlog_projections.workloads import stored_workloads, tasks_with_workloads

router = APIRouter(prefix="/v1/dispatches")


@router.get("")
async def list_dispatches(context: Context, caller: LimitedReader, fresh: Fresh = None) -> Dispatches:
    """Every dispatch that has not ended. Those of one task are in the order of their turns."""
    await context.freshen(fresh)
    async with reading(context.engine) as connection:
        states = await tasks_with_workloads(connection, caller.reach)
        stored = await stored_workloads(connection, datetime.now(UTC))
    return Dispatches(dispatches=[view for state in states for view in _views(state, stored)])


@router.get("/task")
async def dispatches_of_task(
    context: Context, caller: LimitedReader, task: NamedTask, fresh: Fresh = None
) -> Dispatches:
    """The same for one task, so that `fresh` waits for its partition alone."""
    await context.freshen(fresh, task)
    async with reading(context.engine) as connection:
        state = await get_task(connection, task)
        if state is None or not (state.workload or state.waiting) or not caller.reach.has(state):
            return Dispatches(dispatches=[])
        return Dispatches(dispatches=list(_views(state, await stored_workloads(connection, datetime.now(UTC)))))


def _views(state: TaskState, stored: Collection[str]) -> Iterator[DispatchView]:
    ahead = None
    for workload in filter(None, (state.workload, *state.waiting)):
        fields = {
            "id": workload.id,
            "task": state.task,
            "external": workload.external,
            "executor": workload.executor,
            "dispatched_at": workload.at,
            "phase": state.state if workload is state.workload else "waiting",
            "blocked_by": ahead,
            "stored": workload.id in stored,
            "attempt_id": state.attempt_id,
            "dispatch": state.dispatch,
            "observed": state.observed,
        }
        yield DispatchView.model_validate(fields)
        ahead = workload.id
