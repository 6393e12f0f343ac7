"""One chaos run, from an empty folder to its verdict."""

import asyncio
import random
import statistics
import time
from collections import defaultdict
from dataclasses import dataclass, field

from attemptlog.base.aio import cancel, task_group
from attemptlog.log import open_log
from attemptlog.log.gateway import Gateway
from attemptlog.tables.status import read_status_directly
from tests.chaos.checks import read_stream, violations
from tests.chaos.cluster import PATIENCE_SECONDS, started_cluster
from tests.chaos.faults import WRITER_KILLED, WRITER_STOPPED, Faults
from tests.chaos.load import Load

_TARGET_SECONDS = {WRITER_KILLED: 10, WRITER_STOPPED: 3}


@dataclass
class Outcome:
    silences: dict = field(default_factory=lambda: defaultdict(list))
    replies: list = field(default_factory=list)
    resent: int = 0
    records: list = field(default_factory=list)
    skipped: int = 0
    published: dict = field(default_factory=dict)
    violations: list = field(default_factory=list)

    def summary(self):
        yield f"{'Longest silence of a partition':32}{'faults':>7}{'median':>9}{'worst':>9}"
        for kind, seconds in sorted(self.silences.items()):
            line = f"{kind:32}{len(seconds):7}{statistics.median(seconds):7.1f} s{max(seconds):7.1f} s"
            if target := _TARGET_SECONDS.get(kind):
                line += f"   target {target} s: {'met' if max(seconds) <= target else 'MISSED'}"
            yield line
        forwarded = sum(reply.forwarded for reply in self.replies)
        archived = sum(reply.archived is not None for reply in self.replies)
        yield f"{len(self.replies)} replies, {forwarded} after forwarding and {archived} with a new attempt"
        yield f"{self.resent} commands sent again; {self.skipped} records of replaced writers skipped"
        yield from self.violations[:20] or ["Nothing was lost, changed or doubled, and the audit passed."]


def run_chaos(folder, faults, seed, report=print):
    """Without a number of `faults`, each kind comes once."""
    with started_cluster(folder) as cluster:
        outcome = asyncio.run(_under_load(cluster, faults, seed, report))
        audit = cluster.stack.cli("audit", timeout=600)
        if audit.returncode != 0:
            outcome.violations.append(f"the audit exited with {audit.returncode}: {audit.stdout}{audit.stderr}")
        return outcome


async def _under_load(cluster, count, seed, report):
    outcome = Outcome()
    async with open_log(cluster.stack.settings) as log, task_group() as group:
        await cluster.until("the services to start", cluster.all_ready)
        gateway = await Gateway.open(log, cluster.stack.settings.decision_timeout)
        load = Load(cluster, gateway, seed)
        listening, loading = group.create_task(gateway.run()), group.create_task(load.run())
        faults = Faults(cluster, load, log, random.Random(seed))
        await faults.recovery()
        for number, kind in enumerate(faults.plan(count or len(faults.kinds)), 1):
            began = time.monotonic()
            outcome.silences[kind].append(silence := await faults.inject(kind))
            took = time.monotonic() - began
            report(f"{time.strftime('%X')} {number:3} {kind}: silent for {silence:.1f} s, whole after {took:.1f} s")
        load.stop()
        await asyncio.wait_for(loading, PATIENCE_SECONDS)
        await cancel([listening])
        await cluster.until("the writers and the tables to catch up", lambda: _caught_up(cluster.stack.settings))
        outcome.replies, outcome.resent = load.replies, load.resent
        outcome.records, outcome.skipped = await read_stream(log)
        outcome.published = await log.bounds("commands", range(log.partitions))
    outcome.violations = violations(outcome.replies, outcome.records, outcome.published)
    return outcome


async def _caught_up(settings):
    return all(it.writer_lag == it.projector_lag == 0 for it in (await read_status_directly(settings)).partitions)
