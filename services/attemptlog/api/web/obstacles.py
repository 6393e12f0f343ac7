"""What stands in a task's way, beyond what its row says."""

from pydantic import BaseModel
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog.api.shared.blockers import FullLock, full_locks
from attemptlog.api.shared.takers import lack_of_takers
from attemptlog.client.views import ExternalView
from attemptlog_events.reach import Reach
from attemptlog_events.state import TaskState


class Obstacles(BaseModel):
    locks: list[FullLock]
    # A sentence, if no live worker would take the task.
    no_taker: str
    # Airflow's later tries, which wait for this one's process to go.
    behind: list[ExternalView]
    trigger: str | None


async def obstacles_of(connection: AsyncConnection, state: TaskState, reach: Reach) -> Obstacles:
    trigger = (state.deferral or {}).get("classpath")
    return Obstacles(
        locks=await full_locks(connection, state, reach),
        no_taker=(await lack_of_takers(connection, state)).strip(),
        behind=[ExternalView.model_validate(it.external) for it in state.waiting],
        trigger=trigger if isinstance(trigger, str) else None,
    )
