"""Putting a finished log's digest into the stream."""

from uuid import UUID

from attemptlog.api.shared.context import ApiContext
from attemptlog.api.shared.log_store import UPLOADS, in_thread
from attemptlog.task_logs.store import open_store
from attemptlog_events.commands import LogDigest
from attemptlog_events.task import Task


async def record_digest(context: ApiContext, task: Task, attempt_id: UUID, dispatch: int, actor: str | None) -> None:
    """Raises Unavailable until it is decided, so that the last chunk is sent again. An earlier digest stands."""
    sha256, size = await in_thread(UPLOADS, lambda: open_store(context.settings).digest(attempt_id, dispatch))
    await context.gateway.decide(
        LogDigest(task=task, attempt_id=attempt_id, for_dispatch=dispatch, sha256=sha256, size=size, actor=actor)
    )
