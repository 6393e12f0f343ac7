"""Which commands a token may send, and to which tasks."""

from collections.abc import Iterable
from typing import Final

from fastapi import HTTPException

from attemptlog.api.shared.context import ApiContext
from attemptlog.base.errors import NotFound
from attemptlog.base.tokens import Principal
from attemptlog_events.commands import Command
from attemptlog_events.decoding import InvalidCommand
from attemptlog_events.reach import Reach
from attemptlog_events.task import Task

_OF_WORKERS: Final = frozenset({"queue", "start", "heartbeat", "finish", "executor-event", "put-value", "delete-value"})
# Left out are the commands about locks, which all Dags share, and those that choose an attempt's UUID: a log is
# stored under that, so choosing another task's would open its log.
_OF_LIMITED_OPERATORS: Final = (
    _OF_WORKERS
    | {"register", "schedule", "resume", "clear", "mark", "forget"}
    | {"heartbeat-timeout", "queue-timeout", "orphan", "stop", "withdraw"}
)


def require_type(caller: Principal, command: Command | InvalidCommand) -> None:
    if caller.scope == "worker" and command.type not in _OF_WORKERS:
        raise HTTPException(403, f"a worker's token may send only {', '.join(sorted(_OF_WORKERS))}")
    if caller.reach.is_limited:
        if command.type not in _OF_LIMITED_OPERATORS:
            raise HTTPException(403, f"a limited token may send only {', '.join(sorted(_OF_LIMITED_OPERATORS))}")
        if command.task is None:
            raise HTTPException(400, f"{command}; nothing was sent")


async def require_tasks(context: ApiContext, reach: Reach, tasks: Iterable[Task]) -> None:
    """The refusals are the same whether or not the task exists."""
    for task in tasks:
        if not reach.has_dag(task.dag_id):
            raise HTTPException(403, f"the token is limited to {reach}, which leaves out {task}; nothing was done")
        # Not 403, on which a worker would wait for a new token when its task has only moved to another queue.
        if not await context.reaches(reach, task):
            raise NotFound(f"{reach} have no task {task}; nothing was done")
