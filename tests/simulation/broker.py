"""The log's servers: partitions, log time, retention and consumer groups."""

import asyncio
from collections import defaultdict
from typing import NamedTuple

from attemptlog.base.errors import MissingRecords
from attemptlog.log.interface import STREAMS

_START = 1_767_225_600_000
_JUMPS = (-_START * 2, -3_600_000, -2000, 2000, 3_600_000, _START * 1000)
_YEAR = 365 * 86_400_000


def now():
    """What a true clock shows, in seconds since 1970."""
    return _START / 1000 + asyncio.get_running_loop().time()


class Stored(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes
    headers: tuple


class Broker:
    """Expired records stay in `records`, hidden from the services, so that the checks see all that was stored."""

    def __init__(self, world, partitions):
        self.partitions = partitions
        self.records = {stream: [[] for _ in range(partitions)] for stream in STREAMS}
        self.starts = {stream: [0] * partitions for stream in STREAMS}
        self.subscriptions = []
        self.in_flight = 0
        # At most one batch gets a time that is a year off. This has the true time by the wrong one.
        self.true_times = {}
        # Slow batches land early if another overtakes them: directly behind it is where they do the most harm.
        self.stragglers = defaultdict(list)
        self._world = world
        self._skews = defaultdict(int)

    def store(self, stream, partition, messages, sender):
        time = self._log_time(partition) if stream == "commands" else int(now() * 1000)
        records = self.records[stream][partition]
        first = len(records)
        records += [Stored(offset, time, it.key, it.value, it.headers) for offset, it in enumerate(messages, first)]
        self._world.note(sender, "stored", stream, partition, range(first, len(records)))
        for subscription in self.subscriptions:
            if subscription.stream == stream and partition in subscription.positions:
                subscription.news.set()
        for land in self.stragglers.pop((stream, partition), ()):
            land()
        return first

    def _log_time(self, partition):
        world, true = self._world, int(now() * 1000)
        if world.fault("log time jumps", 0.03, partition):
            self._skews[partition] = world.random.choices(_JUMPS, (1, 6, 6, 6, 6, 1))[0]
        if not self.true_times and world.fault("one wrong log time", 0.08, partition):
            wrong = true + world.random.choice((_YEAR, -_YEAR))
            self.true_times[wrong] = true
            return wrong
        return max(-1, true + self._skews[partition])

    def held(self, stream, partition):
        return range(self.starts[stream][partition], len(self.records[stream][partition]))

    def read(self, stream, partition, start, stop):
        held = self.held(stream, partition)
        if start not in held:
            raise MissingRecords(stream, partition, start, held)
        return self.records[stream][partition][start:stop]

    def trim(self, stream, partition, before):
        self.starts[stream][partition] = max(self.starts[stream][partition], before)

    def rebalance(self, group):
        """Members hear of it one by one, and a frozen one not at all, so two can hold one partition."""
        dice = self._world.random
        members = [it for it in self.subscriptions if it.group == group and it.process.awake.is_set()]
        owners = [dice.choice(members) for _ in range(self.partitions)] if members else []
        for member in members:
            member.share = frozenset(partition for partition, owner in enumerate(owners) if owner is member)
            late = self._world.fault("late assignment", 0.15, member.process.name)
            asyncio.get_running_loop().call_later(dice.uniform(0, 1.5 if late else 0.02), member.announce)
