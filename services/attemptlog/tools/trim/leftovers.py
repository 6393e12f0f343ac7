"""Erasing what is left of forgotten tasks outside the topics."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from uuid import UUID

import structlog
from filelock import FileLock, Timeout
from fsspec.core import split_protocol
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog.base.errors import AttemptlogError, Misconfigured, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.base.settings import Settings
from attemptlog.base.sqlite_files import scrub
from attemptlog.state import residue
from attemptlog.task_logs.sweeping import sweep_logs
from attemptlog_projections import forgotten
from attemptlog_projections.staging import Staging

_LONGEST_PAUSE = 0.5
_LOGS_SAMPLED = 1000

logger = structlog.get_logger()


async def clear_tables_and_logs(
    connection: AsyncConnection, settings: Settings, through: forgotten.Sequences, patience: float
) -> int:
    """Returns how many logs are left for an API to delete."""

    async def logs_left() -> int:
        async with connection.begin():
            return await forgotten.count_logs(connection, through)

    async def once_swept() -> None:
        if await logs_left():
            raise Unavailable

    if await _reaches_logs(connection, settings):
        async with connection.begin():
            await forgotten.doubt_logs(connection, through)
        try:
            await sweep_logs(connection.engine, settings)
        except (Unavailable, Misconfigured) as error:
            logger.warning("cannot delete logs from here; leaving them to an API", error=str(error))
    with suppress(Unavailable):
        await retrying(once_swept, patience=patience, longest_pause=_LONGEST_PAUSE)
    async with connection.begin():
        await forgotten.delete_forgettings(connection, through)
    async with connection.begin():
        # An interrupted rebuild leaves a copy of the tables.
        await Staging(connection).drop()
    return await logs_left()


async def scrub_files(settings: Settings, stream_id: str, starts: Mapping[int, int], patience: float) -> None:
    """The SQLite files on this machine. `starts` are the offsets at which the partitions' decisions now begin."""
    embedded = not settings.kafka_bootstrap_servers
    own_tables = Path(settings.embedded_database_url.partition(":///")[2]) if settings.database_url is None else None
    for file in filter(None, (settings.embedded_log if embedded else None, settings.sqlite_file or own_tables)):
        await retrying(partial(asyncio.to_thread, scrub, file, patience), patience=patience)
    for lock in (settings.data / "writer" / stream_id).glob("*/lock"):
        await retrying(partial(_scrub_writer, lock, starts), patience=patience, longest_pause=_LONGEST_PAUSE)


async def _scrub_writer(lock: Path, starts: Mapping[int, int]) -> None:
    files = {lock.with_name(f"{partition}.db"): start for partition, start in starts.items()}
    try:
        with FileLock(lock, timeout=0):
            for file, start in files.items():
                residue.remove_from_idle(file, start)
    except Timeout:
        if any(residue.is_due(file, start) for file, start in files.items()):
            raise Unavailable(f"the writer that uses {lock.parent} has not rewritten its files yet") from None
    except OSError as error:
        raise AttemptlogError(f"the topics are trimmed, but {lock.parent} cannot be cleared: {error}") from None


async def _reaches_logs(connection: AsyncConnection, settings: Settings) -> bool:
    """The API's folder may be on another machine, or not mounted here. It is known by a log of this stream's."""
    protocol, path = split_protocol(settings.logs_url or str(settings.data / "logs"))
    if not settings.kafka_bootstrap_servers or protocol not in (None, "file"):
        return True
    stored = []
    for folder in islice(Path(path).glob("*-*"), _LOGS_SAMPLED):
        with suppress(ValueError):
            stored.append(UUID(folder.name))
    async with connection.begin():
        wanted = await forgotten.with_logs(connection, _LOGS_SAMPLED)
        is_ours = bool(await forgotten.in_use(connection, stored))
    return is_ours or any(Path(path, str(it.attempt_id)).exists() for it in wanted)
