"""One chaos run, from an empty folder to its verdict."""

import asyncio
import math
import random
import statistics
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from attemptlog.base.aio import cancel, task_group
from attemptlog.base.retry import retrying
from attemptlog.log import open_log
from attemptlog.log.gateway import Gateway
from attemptlog.tables.status import read_status_directly
from tests.chaos.checks import read_stream, violations
from tests.chaos.cluster import PATIENCE_SECONDS, ChaosFailure, started_cluster
from tests.chaos.faults import Faults
from tests.chaos.jobs import Jobs
from tests.chaos.load import Load


@dataclass
class Plan:
    faults: int | None
    seed: int
    overlapping: bool
    deadline: float


@dataclass
class Outcome:
    shortcomings: list
    mishaps: list
    silences: dict = field(default_factory=lambda: defaultdict(list))
    took_effect: Counter = field(default_factory=Counter)
    replies: list = field(default_factory=list)
    resent: int = 0
    job_attempts: int = 0
    records: list = field(default_factory=list)
    skipped: int = 0
    published: dict = field(default_factory=dict)
    violations: list = field(default_factory=list)

    def summary(self):
        yield f"{'Fault':28}{'count':>6}{'took effect':>13}   longest silence of a partition in its round"
        for kind, seconds in sorted(self.silences.items()):
            silence = f"median {statistics.median(seconds):.1f} s, worst {max(seconds):.1f} s"
            yield f"{kind:28}{len(seconds):6}{self.took_effect[kind]:13}   {silence}"
        forwarded = sum(reply.forwarded for reply in self.replies)
        archived = sum(reply.archived is not None for reply in self.replies)
        yield f"{len(self.replies)} replies, {forwarded} after forwarding and {archived} with a new attempt"
        yield f"{self.resent} commands sent again; {self.skipped} records of replaced writers skipped"
        yield f"{sum(map(len, self.silences.values()))} faults, and {self.job_attempts} attempts of real jobs"
        yield from self.shortcomings
        yield from (f"{count} x {mishap}" for mishap, count in Counter(self.mishaps).most_common(20))
        yield from self.violations[:20] or ["Nothing was lost, changed, doubled or overlapped, and the audit passed."]


def run_chaos(folder, faults, seed, report=print, overlapping=True, minutes=math.inf):
    """Without a number of `faults`, each kind comes once. The calling thread is left without a network."""
    with started_cluster(folder) as cluster:
        outcome = Outcome(list(cluster.machine.shortcomings()), cluster.mishaps)
        for shortcoming in outcome.shortcomings:
            report(shortcoming)
        jobs = Jobs(folder)
        plan = Plan(faults, seed, overlapping, time.monotonic() + 60 * minutes)
        try:
            asyncio.run(_under_load(cluster, jobs, outcome, plan, report))
        except ChaosFailure as failure:
            outcome.violations.append(str(failure))
        cluster.end()
        outcome.job_attempts = jobs.attempts()
        outcome.violations += jobs.violations()
        audit = cluster.stack.cli("audit", timeout=900)
        if audit.returncode != 0:
            outcome.violations.append(f"the audit exited with {audit.returncode}: {audit.stdout}{audit.stderr}")
        return outcome


async def _under_load(cluster, jobs, outcome, plan, report):
    for replica in cluster.of_role("writer", "projector", "api"):
        cluster.start(replica)
    await cluster.ready(cluster.of_role("api"))
    for replica in cluster.of_role("scheduler", "worker"):
        cluster.start(replica)
    settings = cluster.stack.settings
    async with open_log(settings) as log, task_group() as group:
        gateway = await retrying(lambda: Gateway.open(log, settings.decision_timeout), patience=PATIENCE_SECONDS)
        load = Load(cluster, gateway, jobs, plan.seed)
        outcome.replies = load.replies
        listening, loading = group.create_task(gateway.run()), group.create_task(load.run())
        faults = Faults(cluster, load, jobs, log, random.Random(plan.seed))
        await faults.recovery()
        await _jobs_start(cluster, jobs, {})
        for kinds in faults.plan(plan.faults or len(faults.kinds), plan.overlapping):
            await faults.prepare(kinds)
            report(await _round(faults, load, kinds, outcome))
            if any(jobs.violations()) or time.monotonic() > plan.deadline:
                break
        earlier = jobs.latest()
        await load.clear_jobs()
        await _jobs_start(cluster, jobs, earlier)
        await cluster.brokers_in_sync()
        load.stop()
        await asyncio.wait_for(loading, PATIENCE_SECONDS)
        await cancel([listening])
        outcome.resent = load.resent
        for sender in cluster.of_role("worker", "scheduler", "api"):
            await cluster.kill(sender)
        await cluster.until("the writers and the tables to catch up", lambda: _read_at_rest(log, settings, outcome))
    outcome.violations = violations(outcome.replies, outcome.records, outcome.published)


async def _round(faults, load, kinds, outcome):
    began = time.monotonic()
    async with task_group() as group:
        injected = {kind: group.create_task(faults.inject(kind)) for kind in kinds}
    mended = time.monotonic()
    await faults.recovery()
    silence = load.longest_silence(began)
    for kind, fault in injected.items():
        outcome.silences[kind].append(silence)
        outcome.took_effect[kind] += fault.result()
    done = sum(map(len, outcome.silences.values()))
    times = f"mended after {mended - began:.0f} s, whole after {time.monotonic() - began:.0f} s"
    return f"{time.strftime('%X')} {done:3} {', '.join(kinds)}: silent for {silence:.0f} s, {times}"


async def _jobs_start(cluster, jobs, earlier):
    async def started():
        return len(jobs.started_since(earlier)) == len(jobs.tasks)

    await cluster.until("every job to start", started)


async def _read_at_rest(log, settings, outcome):
    """False while anything lags, or if a command that was still on its way arrives meanwhile."""
    outcome.published = await log.bounds("commands", range(log.partitions))
    if not all(it.writer_lag == it.projector_lag == 0 for it in (await read_status_directly(settings)).partitions):
        return False
    outcome.records, outcome.skipped = await read_stream(log)
    return outcome.published == await log.bounds("commands", range(log.partitions))
