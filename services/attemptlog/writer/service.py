"""The writer service: a lane for each partition that the consumer group gives it."""

import asyncio
import errno
import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import structlog
from filelock import FileLock, Timeout

from attemptlog.base.aio import cancel, task_group
from attemptlog.base.errors import BadInput, MissingRecords, Unavailable
from attemptlog.base.retry import LONGEST_PAUSE, retrying
from attemptlog.base.settings import Settings
from attemptlog.log.interface import Assignment, Log, Subscription
from attemptlog.state import residue, snapshots
from attemptlog.state.store import DiskStore
from attemptlog.writer.lane import Lane
from attemptlog.writer.partition import PartitionWriter

GROUP = "writer"
_NOT_JOINED = "has not joined its group"

logger = structlog.get_logger()


class WriterService:
    def __init__(self, log: Log, settings: Settings) -> None:
        self._log = log
        self._settings = settings
        self._writers: dict[int, PartitionWriter] = {}
        self._lanes: dict[int, Lane] | None = None
        self._waiting = _NOT_JOINED
        self._folder: Path | None = None
        # For each file that no lane uses, where the decisions began when it was last looked at.
        self._reviewed: dict[int, int] = {}

    def problem(self) -> str | None:
        """Why the service is not ready, if it is not. A halted partition does not take the others out of service."""
        if self._lanes is None:
            return self._waiting
        lanes = self._lanes.values()
        if lanes and all(lane.halted for lane in lanes):
            return f"all its partitions are halted: {next(iter(lanes)).halted}"
        return next(filter(None, (lane.problem() for lane in lanes)), None)

    async def run(self) -> None:
        with ExitStack() as stack:
            folder = self._folder = await retrying(lambda: self._take_folder(stack))
            stack.callback(self._keep_only, frozenset())
            while True:
                await retrying(lambda: self._join(folder))

    async def remove_residue(self) -> None:
        """Follows a trim, by removing from the files whatever they still hold of forgotten tasks."""
        if self._folder is None or self._lanes is None:
            return
        files = {p: file for p in range(self._log.partitions) if (file := self._folder / f"{p}.db").exists()}
        wanted = {p for p, file in files.items() if p not in self._writers or residue.note_of(file).exists()}
        held = await self._log.reachable_bounds("decisions") if wanted else {}
        for partition in sorted(wanted & held.keys()):
            start = held[partition].start
            if partition in self._writers:
                await self._writers[partition].remove_residue(start)
            elif start != self._reviewed.get(partition, 0):
                # Without a snapshot, the file may be all that is left of the partition.
                usable = [it async for it in snapshots.usable_manifests(self._log, partition, held[partition])]
                if usable and partition not in self._writers:
                    residue.remove_from_idle(files[partition], start)
                self._reviewed[partition] = start

    async def _take_folder(self, stack: ExitStack) -> Path:
        parent = self._settings.data / "writer" / self._log.stream_id
        try:
            return stack.enter_context(_private_folder(parent))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
                raise BadInput(f"cannot use {parent} (see ATTEMPTLOG_DATA): {error}") from None
            self._waiting = f"cannot use {parent}: {error}"
            logger.error("waiting for the disk", error=self._waiting)
            raise Unavailable(self._waiting) from error

    async def _join(self, folder: Path) -> None:
        """Until the subscription fails. It returns if that had lasted, so that the next pause is a short one again."""
        self._waiting = _NOT_JOINED
        clock = asyncio.get_running_loop().time
        began = clock()
        try:
            async with self._log.subscribe("commands", GROUP) as subscription:
                await self._serve(subscription, folder)
        except (Unavailable, MissingRecords) as error:
            # If commands are missing, their own lane finds so as it recovers, and the other lanes go on.
            self._lanes = None
            logger.warning("cannot read the commands; joining again", error=str(error))
            if clock() - began < LONGEST_PAUSE:
                raise Unavailable(str(error)) from error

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
