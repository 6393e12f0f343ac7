"""The log's servers: partitions, log time, retention and consumer groups."""

import asyncio
from collections import defaultdict
from typing import NamedTuple

from attemptlog.base.errors import MissingRecords
from attemptlog.log.interface import STREAMS

_START = 1_767_225_600_000
_JUMPS = (-_START * 2, -3_600_000, -2000, 2000, 3_600_000, _START * 1000)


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
        # Slow batches land early if another overtakes them: directly behind it is where they do the most harm.
        self.stragglers = defaultdict(list)
        self._world = world
        self._skews = defaultdict(int)

    def store(self, stream, partition, messages, sender):
        if stream == "commands" and self._world.fault("log time jumps", 0.05, partition):
            self._skews[partition] = self._world.random.choices(_JUMPS, (1, 6, 6, 6, 6, 1))[0]
        time = max(-1, int(now() * 1000) + self._skews[partition])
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
