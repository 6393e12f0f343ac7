"""The services, each restarted whenever it ends, and the faults that strike whole processes."""

import asyncio
import shutil
from collections import defaultdict
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from unittest.mock import patch

import msgspec

from attemptlog.base.aio import task_group
from attemptlog.base.errors import MissingRecords, Unavailable
from attemptlog.base.settings import Settings
from attemptlog.log.gateway import Gateway
from attemptlog.projector import service as projector_service
from attemptlog.scheduler.locks import LockKeeper
from attemptlog.state.sequencer import CURRENT_RULES
from attemptlog.state.snapshots import Manifest
from attemptlog.writer import service as writer_service
from attemptlog.writer.partition import PartitionWriter
from attemptlog_events.chain import NewerRelease
from attemptlog_events.records import encode_record
from attemptlog_projections.tables import TABLES
from tests.simulation.broker import Broker, now
from tests.simulation.database import FaultyEngine, empty_database
from tests.simulation.disk import zero_a_page
from tests.simulation.faulty_log import FaultyLog
from tests.simulation.releases import rules_of
from tests.simulation.world import Defect, Process, Violation

_GROUPS = (writer_service.GROUP, projector_service.GROUP)
_SETTINGS = Settings.model_construct()


class _WatchedWriter(PartitionWriter):
    """The real writer, with its process's rules. It reports what it believes written, and a kill saves nothing."""

    def __init__(self, log, partition, store):
        super().__init__(log, partition, store, log.process.rules)
        self._process, self._disk = log.process, store

    async def write(self, *given):
        written = await super().write(*given)
        self._process.world.written += [(self.partition, encode_record(record)) for record in written]
        return written

    def close(self):
        self._disk.close() if self._process.killed else super().close()


@contextmanager
def watched_writers(world):
    def halt(service, partition, reason):
        """Only an expiry that overtakes a read may halt a partition here, and the check of progress sees it go on."""
        world.note(service, "halts", partition, reason)
        if not reason.startswith("records are missing"):
            world.errors.append(Violation(f"partition {partition} was halted: {reason}"))

    with (
        patch.object(writer_service, "PartitionWriter", _WatchedWriter),
        patch("attemptlog.writer.partition.time", SimpleNamespace(time=now)),
        patch("attemptlog.scheduler.locks.time", SimpleNamespace(monotonic=now)),
        patch("attemptlog.scheduler.locks._QUIET_SECONDS", {True: 1, False: 0.5}),
        patch("attemptlog.writer.lane.halts", SimpleNamespace(halt=halt, resume=lambda *_: None)),
    ):
        yield


class Cluster:
    def __init__(self, world, folder):
        dice = world.random
        self.broker = Broker(world, dice.choice((1, 2, 2, 3)))
        self.database = empty_database()
        self.gateway = None
        self._world = world
        self._folder = folder
        self._snapshot_every = dice.choice((4, 12, 1000))
        self._versions = defaultdict(lambda: CURRENT_RULES.version)
        self._processes = {}
        self._services = {f"writer-{number}": self._writer for number in range(dice.choice((1, 2, 2, 3)))}
        self._services |= {f"projector-{number}": self._projector for number in range(dice.choice((1, 2)))}
        self._services["api"] = self._api

    def start(self):
        if self._world.locks:
            schedulers = range(self._world.random.choice((1, 1, 1, 2)))
            self._services |= {f"scheduler-{number}": self._scheduler for number in schedulers}
        return [asyncio.create_task(self._supervise(name, main)) for name, main in self._services.items()]

    def log_for(self, name):
        return FaultyLog(self.broker, Process(self._world, name))

    def checkpoints(self):
        with self.database.connect() as connection:
            return {row.log_partition: row for row in connection.execute(TABLES.checkpoints.select())}

    def strike(self):
        """Called every so often while faults last."""
        world = self._world
        for name, process in self._processes.items():
            is_writer = name.startswith("writer")
            if not process.awake.is_set():
                continue
            if world.fault("crash", 0.03, name):
                process.kill()
            elif is_writer and world.fault("graceful stop", 0.03, name):
                process.task.cancel()
            elif world.fault("zombie", 0.1 if is_writer else 0.03, name):
                self._freeze(process)
        for group in _GROUPS:
            if world.fault("rebalance", 0.08, group):
                self.broker.rebalance(group)
        if world.fault("expiry", 0.15):
            self._expire()

    def _freeze(self, process):
        loop, seconds = asyncio.get_running_loop(), self._world.random.uniform(0.2, 2)
        process.awake.clear()
        loop.call_later(seconds, process.awake.set)
        for group in (group for group in _GROUPS if process.name.startswith(group)):
            # The group gives up on it. When it wakes, it works on for a while before it learns so.
            loop.call_later(0.15, self.broker.rebalance, group)
            loop.call_later(seconds + self._world.random.uniform(0.01, 0.7), self.broker.rebalance, group)

    def _expire(self):
        """Drops the records that both the tables and the latest snapshot have passed."""
        for partition, projected in self.checkpoints().items():
            if heads := [manifest.progress.head for manifest in self.manifests(partition)]:
                head = max(heads, key=lambda it: it.sequence)
                self.broker.trim("decisions", partition, min(head.offset, projected.decision_offset) + 1)
                if self._world.random.random() < 0.5:
                    self.broker.trim("commands", partition, head.command_offset + 1)

    def manifests(self, partition):
        start = self.broker.held("snapshots", partition).start
        records = self.broker.records["snapshots"][partition][start:]
        found = [msgspec.json.decode(it.value, type=Manifest) for it in records if it.key == b"manifest"]
        return [manifest for manifest in found if min(manifest.chunks, default=start) >= start]

    async def _supervise(self, name, main):
        world = self._world
        while True:
            process = self._processes[name] = Process(world, name)
            process.task = asyncio.create_task(main(FaultyLog(self.broker, process)))
            await asyncio.wait([process.task])
            del self._processes[name]
            if not process.task.cancelled():
                self._ended(process, process.task.exception())
            if name.startswith("writer") and world.fault("disk lost", 0.4, name):
                shutil.rmtree(self._folder / name, ignore_errors=True)
            if name.startswith("writer") and world.fault("zeroed page", 0.3, name):
                zero_a_page(world, self._folder / name)
            if name.startswith("writer") and world.fault("upgrade", 0.5, name):
                self._versions[name] = max(self._versions.values(), default=CURRENT_RULES.version) + 1
            await asyncio.sleep(world.random.uniform(0.01, 0.3))

    def _ended(self, process, error):
        """A service may stop by itself only for one of these reasons."""
        name = process.name
        self._world.note(name, "ended", repr(error))
        if isinstance(error, NewerRelease) and process.rules.version < max(self._versions.values()):
            self._versions[name] = max(self._versions.values())
        elif isinstance(error, Defect):
            return
        elif not (self._was_overtaken_by_expiry(error) or (name == "api" and isinstance(error, Unavailable))):
            self._world.errors.append(error)

    def _was_overtaken_by_expiry(self, error):
        return isinstance(error, MissingRecords) and error.offset < self.broker.starts[error.stream][error.partition]

    async def _writer(self, log):
        name = log.process.name
        log.process.rules = rules_of(self._versions[name])
        settings = _SETTINGS.model_copy(update={"data": self._folder / name, "snapshot_every": self._snapshot_every})
        await writer_service.WriterService(log, settings).run()

    async def _projector(self, log):
        await projector_service.ProjectorService(log, FaultyEngine(self.database, log.process)).run()

    async def _scheduler(self, log):
        """Only its part in locks. It looks less often than the real one, which spares most of a run's CPU."""

        async def send(command):
            await log.process.awake.wait()
            if self.gateway is None:
                raise Unavailable("no API is running")
            return await self.gateway.decide(command)

        async with task_group() as group:
            keeper = LockKeeper(FaultyEngine(self.database, log.process), send, group)
            while True:
                with suppress(Unavailable):
                    await keeper.round()
                await asyncio.sleep(0.8)

    async def _api(self, log):
        self.gateway = await Gateway.open(log, timeout=1.5)
        self.gateway.listeners.append(self._world.replies.extend)
        try:
            await self.gateway.run()
        finally:
            self.gateway = None
