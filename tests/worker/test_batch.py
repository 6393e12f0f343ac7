"""Whole batches on real workers: locks under faults, a rolling restart, and a zombie that meets a fencing token."""

import asyncio
import itertools
import os
import random
import signal
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import asyncpg
import pytest

from attemptlog_events.vocabulary import FINISHED
from tests.support.commands import command
from tests.worker.support import eventually, submit, until_there, whole_log

JOBS = int(os.environ.get("ATTEMPTLOG_TEST_JOBS", "16"))
SLOT_JOB = [sys.executable, "-I", "-S", str(Path(__file__).with_name("slot_job.py"))]
EXAMPLE = Path(__file__).parents[2] / "examples/fenced_load.py"
LOCKS = [{"one": 1}, {"three": 3}, {"three": 3}, {"one": 1, "three": 3}, {"three": 3}, {"three": 3}]
PATIENCE = 180 + 5 * JOBS


class Batch:
    def __init__(self, stack, task, folder):
        self.stack, self.folder = stack, folder
        self.tasks = [replace(task, map_index=index) for index in range(JOBS)]
        self.chance = random.Random(JOBS)
        (folder / "events").touch()
        self.writer = stack.serve("writer")
        stack.serve("projector", "api", "scheduler")
        self.workers = [self.new_worker() for _ in range(3)]

    def new_worker(self):
        flags = ["--concurrency", "2", "--grace", "0.5", "--heartbeat-interval", "0.2"]
        return self.stack.spawn("worker", "--allow", f"* -I -S * {self.folder}", *flags)

    def events(self, name, lock=None):
        lines = (line.split() for line in (self.folder / "events").read_text().splitlines())
        return [(int(index), int(number)) for kind, index, its, number in lines if kind == name and lock in (None, its)]

    def victim(self):
        """A task whose job lingers in its slots, and the worker that it runs on."""
        before = len(self.events("staying"))
        (self.folder / "stay").touch()
        # Also so that some job is still to come.
        self.clear(self.chance.choice(self.tasks))
        task = self.tasks[eventually(lambda: self.events("staying")[before:], PATIENCE)[0][0]]
        name = self.stack.client.task(task).executor or ""
        return task, next((it for it in self.workers if f":{it.pid}:" in name), self.workers[0])

    def clear(self, task):
        assert self.stack.send(command("clear", task)).accepted

    def clear_a_running_job(self):
        self.clear(self.victim()[0])

    def kill_a_worker(self):
        worker = self.victim()[1]
        worker.kill()
        self.workers[self.workers.index(worker)] = self.new_worker()

    def freeze_a_worker(self):
        task, worker = self.victim()
        worker.send_signal(signal.SIGSTOP)
        eventually(lambda: f":{worker.pid}:" not in (self.stack.client.task(task).executor or ""), PATIENCE)
        worker.send_signal(signal.SIGCONT)

    def kill_the_writer(self):
        task = self.victim()[0]
        self.writer.kill()
        self.writer = self.stack.serve("writer")
        self.clear(task)

    def unfinished(self):
        return [it for it in self.stack.client.tasks() if it.held or it.state not in FINISHED]


@pytest.mark.slow
@pytest.mark.timeout(4 * PATIENCE)
def test_no_fault_lets_jobs_exceed_a_lock_s_limit_or_leaves_a_slot_taken(new_stack, task, tmp_path):
    batch = Batch(stack := new_stack("kafka"), task, tmp_path)
    policy = {"retries": 100, "retry_delay": 0, "heartbeat_timeout": 4, "queue_timeout": 8}
    run = {"argv": [*SLOT_JOB, str(tmp_path)]}
    jobs = zip(batch.tasks, itertools.cycle(LOCKS))
    stack.send_all([command("register", each, run=run, locks=locks, **policy) for each, locks in jobs])

    faults = [batch.kill_a_worker, batch.freeze_a_worker, batch.kill_the_writer, batch.clear_a_running_job]
    faults *= max(1, JOBS // 50)
    for number, fault in enumerate(faults):
        due = number * JOBS // len(faults)
        eventually(lambda due=due: len(batch.events("done")) >= due, PATIENCE)
        fault()
        for each in batch.chance.sample(batch.tasks, 2):
            batch.clear(each)
    eventually(lambda: not batch.unfinished() and not stack.client.locks(), PATIENCE)

    assert batch.events("overlap") == []
    assert {it.state for it in stack.client.tasks()} == {"success"}
    assert {index for index, _ in batch.events("done")} == set(range(JOBS))
    assert {slot for _, slot in batch.events("slot", "three")} > {0}, "the wider lock was never shared"
    tokens = [token for _, token in batch.events("token", "one")]
    assert tokens == sorted(set(tokens))
    evidence = Counter(it["stop_evidence"] for each in batch.tasks for it in stack.tries(each))
    print(dict(evidence), f"after {len(faults)} faults")
    assert evidence["presumed"] >= 1
    audit = stack.cli("audit")
    assert audit.returncode == 0, audit.stdout + audit.stderr


@pytest.mark.slow
def test_a_rolling_restart_loses_no_job_and_repeats_none(embedded_stack, task, script, spawn, tmp_path):
    stack, tasks = embedded_stack, []
    job = script(f"{until_there(tmp_path / 'round-$1')}; echo $ATTEMPTLOG_MAP_INDEX >> {tmp_path}/done")
    flags = ["worker", "--allow", job, "--concurrency", "2", "--drain", "unlimited"]

    def listed(worker):
        return next((it for it in stack.client.workers() if f":{worker.pid}:" in it.name), None)

    for number, old in enumerate([spawn(stack, *flags), spawn(stack, *flags)]):
        # More than there are slots, so that every worker is busy and others wait.
        tasks += (wave := [replace(task, map_index=len(tasks) + it) for it in range(8)])
        stack.send_all([command("register", it, run={"argv": [job, str(number)]}) for it in wave])
        eventually(lambda old=old: (found := listed(old)) and len(found.tasks) == 2)
        old.send_signal(signal.SIGTERM)
        spawn(stack, *flags)
        eventually(lambda old=old: listed(old).draining)
        (tmp_path / f"round-{number}").touch()
        assert old.wait(60) == 0
        for each in wave:
            stack.wait_for(each, "success", try_number=1)
    assert sorted(map(int, (tmp_path / "done").read_text().split())) == list(range(len(tasks)))


def test_run_waits_for_its_lock_and_says_for_whom(embedded_stack, task, script, spawn, tmp_path):
    stack, second, lock = embedded_stack, replace(task, task_id="tonight"), ["--lock", task.run_id]
    first_run = spawn(stack, "run", str(task), *lock, "--", script(until_there(tmp_path / "end")))
    stack.wait_for(task, "running")
    second_run = spawn(stack, "run", str(second), *lock, "--", "test", "-e", str(tmp_path / "end"))
    eventually(lambda: str(task) in second_run.log_tail())
    (tmp_path / "end").touch()
    assert (first_run.wait(60), second_run.wait(60)) == (0, 0)


@pytest.mark.slow
async def test_the_example_s_table_turns_away_a_zombie(
    embedded_stack, attemptlog_postgres, task, script, proxy, start_worker, tmp_path
):
    stack, tonight, schema = embedded_stack, replace(task, task_id="tonight"), task.run_id.replace("-", "_")
    url = f"{attemptlog_postgres}{'&' if '?' in attemptlog_postgres else '?'}search_path={schema}"
    (tmp_path / "old.csv").write_text("nails,1\n")
    (tmp_path / "new.csv").write_text("nails,2\nbolts,3\n")
    load = f"exec {sys.executable} {EXAMPLE} {tmp_path}/$1.csv"
    asleep = script(f"touch {tmp_path}/asleep; {until_there(tmp_path / 'wake')}; {load}", "asleep")
    database = await asyncpg.connect(url)
    await database.execute(f"CREATE SCHEMA {schema}")

    def two_nights():
        # Unfenced and deaf to the service, it stands for a job on a machine that is paused.
        proxy.before = lambda path, _: path.endswith("/heartbeat")
        start_worker(stack, proxy.url, secrets={"DATABASE_URL": url})
        submit(stack, task, [asleep, "old"], fence=False, locks={"stock": 1}, heartbeat_timeout=6)
        eventually((tmp_path / "asleep").exists)
        submit(stack, tonight, [script(load), "new"], locks={"stock": 1})
        stack.wait_for(tonight, "success")
        (tmp_path / "wake").touch()
        eventually(lambda: "refused: this job has the token" in whole_log(stack, task, 1))

    try:
        await asyncio.to_thread(two_nights)
        assert dict(await database.fetch("SELECT * FROM stock")) == {"nails": 2, "bolts": 3}
        assert (stack.client.result(tonight), stack.tries(task)[0]["stop_evidence"]) == ({"rows": 2}, "presumed")
    finally:
        await database.execute(f"DROP SCHEMA {schema} CASCADE")
        await database.close()
