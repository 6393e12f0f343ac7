"""One run: traffic under faults, then calm, then the checks."""

import asyncio
import random
import tempfile
from hashlib import sha256
from pathlib import Path

from structlog.testing import capture_logs

from tests.simulation import checks, traffic
from tests.simulation.clock import VirtualLoop
from tests.simulation.cluster import Cluster, watched_writers
from tests.simulation.disk import faulty_disks
from tests.simulation.world import World, require

_STRIKES = 8
_STRIKE_SECONDS = 0.3
# Longer than any process stays frozen and any batch or assignment is delayed.
_CALM_SECONDS = 3
_PROGRESS_SECONDS = 60
_MEMORY_FOLDER = "/dev/shm" if Path("/dev/shm").is_dir() else None


class Run:
    def __init__(self, seed):
        self.seed = seed
        self.world = World(seed)
        self.failure = None
        self._stored = None

    @classmethod
    def of(cls, seed):
        run = cls(seed)
        # The retry policy draws its jitter from the shared generator.
        random.seed(seed)
        with (
            tempfile.TemporaryDirectory(dir=_MEMORY_FOLDER) as folder,
            capture_logs(),
            watched_writers(run.world),
            faulty_disks(run.world),
        ):
            try:
                with asyncio.Runner(loop_factory=VirtualLoop) as runner:
                    runner.run(run._play(Path(folder)))
            except Exception as error:
                run.failure = error
        return run

    @property
    def fingerprint(self):
        """Of everything that happened, when it did, and every byte stored."""
        return sha256(repr((self.world.trace, self._stored)).encode()).hexdigest()

    def report(self):
        rerun = f"python -m tests.simulation --seed {self.seed}"
        return f"seed {self.seed} failed: {type(self.failure).__name__}: {self.failure}\nTo see it again: {rerun}"

    async def _play(self, folder):
        world = self.world
        asyncio.get_running_loop().set_exception_handler(
            lambda _, context: world.errors.append(context.get("exception") or RuntimeError(context["message"]))
        )
        cluster = Cluster(world, folder)
        self._stored = cluster.broker.records
        senders = [asyncio.create_task(client) for client in traffic.clients(world, cluster)]
        services = cluster.start()
        senders.append(asyncio.create_task(traffic.publisher(world, cluster.log_for("publisher"))))
        try:
            for _ in range(_STRIKES):
                await asyncio.sleep(_STRIKE_SECONDS)
                cluster.strike()
            world.faulty = False
            world.note("faults stop")
            await self._settle(cluster, senders)
            await checks.check_safety(world, cluster)
        finally:
            # The loop ends its tasks in no fixed order, which is no part of the run.
            world.note = lambda *words: None
            self._stored = repr(self._stored)
            for task in services:
                task.cancel()

    async def _settle(self, cluster, senders):
        await asyncio.sleep(_CALM_SECONDS)
        for _ in range(_PROGRESS_SECONDS):
            if self.world.errors:
                raise self.world.errors[0]
            finished = [sender.result() for sender in senders if sender.done()]
            if len(finished) == len(senders) and checks.is_settled(cluster):
                return
            await asyncio.sleep(1)
        require(False, f"no progress: work is left {_PROGRESS_SECONDS} s after the faults stopped")
