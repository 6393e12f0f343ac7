"""The `Log` that one process sees."""

import asyncio
from contextlib import asynccontextmanager

from attemptlog.base.errors import Unavailable
from attemptlog.log.interface import Assignment

_DEFECT_RATES = {"snapshots": 0.04, "decisions": 0.002, "commands": 0}


class FaultyLog:
    stream_id = "simulated"

    def __init__(self, broker, process):
        self.partitions = broker.partitions
        self.process = process
        self._broker = broker
        self._world = process.world

    async def append(self, stream, partition, messages):
        """Once sent, a batch is out of its sender's hands: it can land after an error, a cancellation or a crash."""
        await self.process.awake.wait()
        world, where = self._world, (self.process.name, stream, partition)
        if self.process.killed or world.fault("failed batch", 0.03, *where):
            await self._fail()
        if self.process.name.startswith("writer") and world.fault("task dies", _DEFECT_RATES[stream], *where):
            raise self.process.defect()
        if world.fault("late batch", 0.1 if len(messages) > 1 else 0.03, *where):
            self._send(world.random.uniform(0.05, 2), stream, partition, messages)
            if stream == "decisions" and world.fault("crash while sending", 0.5, *where):
                self.process.kill()
            await self._fail()
        if world.fault("repeated batch", 0.04, *where):
            self._send(world.random.choice((0, 0.05, 1)), stream, partition, messages)
        landed = await self._send(world.latency(), stream, partition, messages)
        if world.fault("lost acknowledgement", 0.04, *where):
            await self._fail()
        await self.process.wait(world.latency())
        return landed

    async def bounds(self, stream, partitions):
        await self._request()
        return {partition: self._broker.held(stream, partition) for partition in partitions}

    async def reachable_bounds(self, stream):
        return await self.bounds(stream, range(self.partitions))

    async def scan(self, stream, partition, offsets):
        start = offsets.start
        while start < offsets.stop:
            await self._request()
            stop = min(offsets.stop, start + self._world.random.choice((2, 10, 100)))
            records = self._broker.read(stream, partition, start, stop)
            start += len(records)
            yield records

    @asynccontextmanager
    async def subscribe(self, stream, group=None):
        await self._request()
        subscription = _Subscription(self._broker, self.process, stream, group)
        self._broker.subscriptions.append(subscription)
        try:
            if group is None:
                subscription.announce()
            else:
                self._broker.rebalance(group)
            yield subscription
        finally:
            self._broker.subscriptions.remove(subscription)
            if group is not None:
                self._broker.rebalance(group)

    async def past_markers(self, group, partition, offset):
        return offset

    async def trim(self, stream, partition, before):
        await self._request()
        self._broker.trim(stream, partition, before)

    async def _request(self):
        if self._world.fault("failed read", 0.01, self.process.name):
            await self._fail()
        await self.process.wait(self._world.latency())

    async def _fail(self):
        await self.process.wait(self._world.latency())
        raise Unavailable("a simulated fault")

    def _send(self, delay, stream, partition, messages):
        loop, unsent = asyncio.get_running_loop(), [list(messages)]
        landed = loop.create_future()

        def land():
            if not unsent:
                return
            self._broker.in_flight -= 1
            offset = self._broker.store(stream, partition, unsent.pop(), self.process.name)
            if not landed.cancelled():
                landed.set_result(offset)

        self._broker.in_flight += 1
        loop.call_later(delay, land)
        if delay > 1:
            self._broker.stragglers[stream, partition].append(land)
        return landed


class _Subscription:
    def __init__(self, broker, process, stream, group):
        self.process = process
        self.stream = stream
        self.group = group
        self.share = frozenset(range(broker.partitions))
        self.positions = {}
        self.news = asyncio.Event()
        self._broker = broker
        self._paused = set()
        self._announced = False

    def announce(self):
        self._announced = True
        self.news.set()

    async def poll(self):
        world = self.process.world
        while True:
            await self.news.wait()
            await self.process.wait(world.random.uniform(0.001, 0.05))
            if world.fault("failed poll", 0.01, self.process.name):
                raise Unavailable("a simulated fault")
            if self._announced:
                self._announced, self.positions, self._paused = False, {}, set()
                world.note(self.process.name, "is assigned", sorted(self.share))
                return Assignment(self.share)
            if batches := self._fetch(world.random.choice((1, 5, 100, 100))):
                return batches
            self.news.clear()

    def _fetch(self, most):
        batches = {}
        for partition, position in self.positions.items():
            if partition not in self._paused and position != self._broker.held(self.stream, partition).stop:
                batches[partition] = self._broker.read(self.stream, partition, position, position + most)
                self.positions[partition] += len(batches[partition])
        return batches

    def seek(self, partition, offset):
        self.positions[partition] = offset
        self.resume(partition)

    def pause(self, partition):
        self._paused.add(partition)

    def resume(self, partition):
        self._paused.discard(partition)
        self.news.set()
