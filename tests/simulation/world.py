"""What every part of a run shares: the dice, the trace, and what has been promised to whom."""

import asyncio
import random
from collections import Counter


class Violation(AssertionError):
    pass


class Defect(Exception):
    """An error that no code expects."""


def require(condition, *problem):
    """Pass a record as a word of its own: making its text would take longer than most checks."""
    if not condition:
        raise Violation(" ".join(map(str, problem)))


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.faulty = True
        # A run lacks some kinds of fault and has much of others. Rare orders of events come up sooner that way.
        self._rates = {}
        self.trace = []
        self.faults = Counter()
        # (partition, bytes) of each record that a writer believed stored, and each decision that a gateway passed on.
        self.written = []
        self.replies = []
        self.errors = []
        # The locks that each task needs, with their limits.
        self.locks = {}
        self.started = set()

    def note(self, *words):
        self.trace.append((asyncio.get_running_loop().time(), *words))

    def fault(self, kind, rate, *where):
        """Whether a fault of this kind happens now."""
        if not self.faulty:
            return False
        if kind not in self._rates:
            self._rates[kind] = self.random.choice((0, 0.5, 1, 2))
        happens = self.random.random() < rate * self._rates[kind]
        if happens:
            self.faults[kind] += 1
            self.note("FAULT", kind, *where)
        return happens

    def latency(self):
        return self.random.uniform(0.1, 0.8) if self.fault("slow network", 0.02) else self.random.uniform(0.001, 0.03)


class Process:
    """One life of a service. While it is frozen, as by SIGSTOP, nothing goes in or out."""

    def __init__(self, world, name):
        self.world = world
        self.name = name
        self.killed = False
        self.task = None
        self.awake = asyncio.Event()
        self.awake.set()

    def kill(self):
        self.killed = True
        self.task.cancel()

    def defect(self):
        """Whichever of the process's tasks raises this, the process must end."""

        def verify():
            if not self.task.done():
                self.world.errors.append(Violation(f"a task of {self.name} died and nothing noticed"))

        asyncio.get_running_loop().call_later(0.01, verify)
        return Defect()

    async def wait(self, seconds):
        await asyncio.sleep(seconds)
        await self.awake.wait()
