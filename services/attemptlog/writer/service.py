"""The writer service: a lane for each partition that the consumer group gives it."""

import asyncio
import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import structlog
from filelock import FileLock, Timeout

from attemptlog.base.aio import cancel, task_group
from attemptlog.base.errors import Unavailable
from attemptlog.base.settings import Settings
from attemptlog.log.decisions import RETRY_SECONDS
from attemptlog.log.interface import Assignment, Log, Subscription
from attemptlog.state.store import DiskStore
from attemptlog.writer.lane import Lane
from attemptlog.writer.partition import PartitionWriter

GROUP = "writer"
_STALL_SECONDS = 15

logger = structlog.get_logger()


class WriterService:
    def __init__(self, log: Log, settings: Settings) -> None:
        self._log = log
        self._settings = settings
        self._writers: dict[int, PartitionWriter] = {}
        self._lanes: dict[int, Lane] | None = None

    def problem(self) -> str | None:
        """Why the service is not ready, if it is not."""
        if self._lanes is None:
            return "has not joined its group"
        for partition, lane in self._lanes.items():
            if not lane.recovered:
                return f"partition {partition} is being restored"
            if lane.stalled_since is not None and time.monotonic() - lane.stalled_since > _STALL_SECONDS:
                return f"partition {partition} has commands waiting and makes no progress"
        return None

    async def run(self) -> None:
        with _private_folder(self._settings.data / "writer" / self._log.stream_id) as folder:
            try:
                while True:
                    try:
                        async with self._log.subscribe("commands", GROUP) as subscription:
                            await self._serve(subscription, folder)
                    except Unavailable as error:
                        self._lanes = None
                        logger.warning("cannot read the commands; joining again", error=str(error))
                        await asyncio.sleep(RETRY_SECONDS)
            finally:
                self._keep_only(frozenset())

    async def _serve(self, subscription: Subscription, folder: Path) -> None:
        running: list[asyncio.Task[None]] = []
        lanes: dict[int, Lane] = {}
        async with task_group() as group:
            while True:
                polled = await subscription.poll()
                if isinstance(polled, Assignment):
                    await cancel(running)
                    self._keep_only(polled.partitions)
                    lanes = self._lanes = {
                        partition: Lane(self._writer(partition, folder), subscription, self._settings)
                        for partition in sorted(polled.partitions)
                    }
                    running = [group.create_task(lane.run()) for lane in lanes.values()]
                else:
                    for partition, records in polled.items():
                        lanes[partition].offer(records)

    def _writer(self, partition: int, folder: Path) -> PartitionWriter:
        if partition not in self._writers:
            self._writers[partition] = PartitionWriter(self._log, partition, DiskStore(folder / f"{partition}.db"))
        return self._writers[partition]

    def _keep_only(self, partitions: frozenset[int]) -> None:
        for partition in self._writers.keys() - partitions:
            self._writers.pop(partition).close()


@contextmanager
def _private_folder(parent: Path) -> Iterator[Path]:
    """The first numbered folder that no other writer is using, so that several may share a data folder."""
    for number in itertools.count():
        folder = parent / str(number)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(folder / "lock", timeout=0).acquire()
        except Timeout:
            continue
        with held:
            yield folder
        return
