"""The executor's rounds against a real service. Airflow's rows are set by hand, and the test acts as the worker."""

import json
import threading
import uuid
from dataclasses import asdict, replace
from datetime import UTC, datetime
from itertools import count

import pytest

from attemptlog import Client
from attemptlog.airflow.courier import Courier
from attemptlog.airflow.options import Options
from attemptlog.airflow.records import ONE_OFFS, Job, LogRow, Standing, Try
from attemptlog.airflow.rounds import Rounds
from attemptlog.client.dispatches import CLAIM_KEY_HEADER, fingerprint
from attemptlog.client.http import REQUEST_SECONDS
from attemptlog_events.task import Task
from tests.support.commands import OWNER, command
from tests.worker.support import Proxy, decisions, eventually

pytestmark = pytest.mark.slow

OPTIONS = Options(heartbeat_timeout=300, drain=0, queued_timeout=600, winding_down=0, default_queue="nobody's")


class Rows:
    def __init__(self):
        self.states, self.log = {}, []

    def standings(self, tries):
        return {it: self.states.get(it, Standing("removed", known=False)) for it in tries}

    def log_rows(self, events, since):
        return [it for it in self.log if it.event in events and it.at >= since]

    def changed_runs(self, dag_id, since):
        return {it.task.run_id for it in self.states if it.task.dag_id == dag_id}

    def set(self, theirs, state, **more):
        self.states[theirs] = Standing(state, changed_at=datetime.now(UTC), **more)

    def request(self, event, task, owner, **body):
        at = datetime.now(UTC)
        self.log.append(LogRow(len(self.log) + 1, at, event, owner, task.dag_id, task.run_id, None, json.dumps(body)))


class Scheduler:
    def __init__(self, client, rows, options):
        self.client, self.news = client, []
        self.rounds = Rounds(client, rows, options, "scheduler", self.news.append)

    async def round(self, *jobs):
        """Returns what it tells the scheduler, apart from starts and free slots."""
        self.rounds.jobs += jobs
        self.news.clear()
        await self.client.api.get("/v1/dispatches", {"fresh": True})
        await self.rounds.run()
        await self.rounds.lanes.finish()
        assert self.rounds.lanes.problem is None
        return [it.kind for it in self.news if it.kind not in ("started", "settled")]


@pytest.fixture
def stack(embedded_stack):
    return embedded_stack


@pytest.fixture
def rows():
    return Rows()


@pytest.fixture
async def new_scheduler(stack, rows):
    async with Client.through_api(stack.settings) as client:
        yield lambda **options: Scheduler(client, rows, Options(**asdict(OPTIONS) | options))


@pytest.fixture
def scheduler(new_scheduler):
    return new_scheduler()


@pytest.fixture
def first(task, rows):
    rows.set(theirs := Try(task, uuid.uuid4(), 1), "queued")
    return theirs


@pytest.fixture
async def running(stack, scheduler, rows, first):
    await scheduler.round(job(first))
    start(stack, first.task)
    rows.set(first, "running")
    assert await scheduler.round() == []
    return first


def job(theirs, **fields):
    name, tokens = uuid.uuid4().hex, count(1)
    given = {"content": lambda: f"token {next(tokens)}".encode()} | fields
    return Job(theirs, theirs, name, OPTIONS.policy(name, None, 0), **given)


def start(stack, task):
    live = stack.send(command("queue", task, executor=f"host:{fingerprint('key')}")).live
    assert stack.send(command("start", task, attempt_id=live.attempt_id, **OWNER)).accepted


def finish(stack, task, state="success", **fields):
    attempt_id = stack.client.task(task, fresh=True).attempt_id
    assert stack.send(command("finish", task, attempt_id=attempt_id, state=state, **OWNER, **fields)).accepted


def workload(stack, name):
    return stack.http.get(f"/v1/workloads/{name}", headers={CLAIM_KEY_HEADER: "key"})


def states(stack, task):
    return [it["state"] for it in stack.tries(task)]


@pytest.mark.parametrize(
    ("theirs", "event", "ours"),
    [
        ("success", "gone", "success"),
        ("up_for_retry", "gone", "failed"),
        ("deferred", "gone", "deferred"),
        ("scheduled", "gone", "awaiting_input"),
        ("restarting", "success", "failed"),
        ("running", "failed", "awaiting_input"),
        ("queued", "failed", "awaiting_input"),
    ],
)
async def test_the_end_of_a_hold_is_told_only_if_airflow_waits_for_it(
    stack, scheduler, rows, running, theirs, event, ours
):
    name = scheduler.rounds.jobs[0].id
    finish(stack, running.task)
    rows.set(running, theirs)
    assert await scheduler.round() == [event]
    assert (states(stack, running.task), workload(stack, name).status_code) == ([ours], 404)


@pytest.mark.parametrize(
    ("theirs", "told"), [("success", ["settled"]), ("deferred", ["settled"]), ("restarting", []), ("running", [])]
)
async def test_a_slot_is_freed_once_airflow_has_done_with_the_try_though_its_hold_goes_on(
    stack, new_scheduler, rows, first, theirs, told
):
    scheduler = new_scheduler(drain=3600)
    await scheduler.round(job(first))
    start(stack, first.task)
    await scheduler.round()
    rows.set(first, theirs)
    for expected in (told, []):
        await scheduler.round()
        assert [it.kind for it in scheduler.news] == expected
    assert stack.client.task(first.task, fresh=True).held


@pytest.mark.parametrize("theirs", ["failed", "up_for_retry"])
async def test_what_airflow_makes_of_a_killed_try_is_recorded(stack, scheduler, rows, running, theirs):
    stack.send(command("executor-event", running.task, try_number=1, state="failed"))
    assert (await scheduler.round(), await scheduler.round()) == (["failed"], [])
    rows.set(running, theirs)
    await scheduler.round()
    assert stack.client.task(running.task, fresh=True).observed == theirs


async def test_a_retry_waits_while_its_predecessor_drains_and_is_stopped(stack, new_scheduler, rows, running, task):
    rows.set(running, "failed")
    rows.set(second := Try(task, uuid.uuid4(), 2), "queued")
    patient = new_scheduler(drain=3600)
    await patient.round(job(second))
    await patient.round()
    assert states(stack, task) == ["running"]
    await new_scheduler().round()
    assert states(stack, task) == ["restarting"]
    finish(stack, task, "server_terminated")
    assert states(stack, task) == ["failed", "scheduled"]


async def test_a_process_left_from_before_a_deferral_is_stopped_and_fails_nothing(stack, scheduler, rows, running):
    rows.set(running, "queued")
    await scheduler.round(job(running))
    await scheduler.round()
    assert states(stack, running.task) == ["restarting"]
    finish(stack, running.task, "server_terminated")
    assert (await scheduler.round(), states(stack, running.task)) == ([], ["scheduled"])


async def test_a_duplicate_dispatch_does_not_stop_a_running_try(stack, scheduler, running):
    await scheduler.round(job(running))
    assert (await scheduler.round(), states(stack, running.task)) == ([], ["running"])


async def test_another_airflows_task_is_left_alone(stack, new_scheduler, rows, running):
    rows.states.clear()
    await new_scheduler().round()
    assert states(stack, running.task) == ["running"]


@pytest.mark.parametrize("how", ["revoked", "cleared"])
async def test_a_workload_that_airflow_takes_back_is_withdrawn(stack, scheduler, rows, first, how):
    await scheduler.round(queued := job(first))
    if how == "revoked":
        queued.revoked = True
    else:
        rows.set(first, "failed")
    assert [*await scheduler.round(), *await scheduler.round()] == ["gone"]
    assert stack.send(command("queue", first.task)).reason == "invalid_state"
    assert workload(stack, queued.id).status_code == 404


@pytest.mark.parametrize("trouble", ["ageing", "lost"])
async def test_a_waiting_workload_is_put_again_with_a_new_token(stack, new_scheduler, first, trouble):
    scheduler = new_scheduler(queued_timeout=0.001 if trouble == "ageing" else 600)
    await scheduler.round(waiting := job(first))
    if trouble == "lost":
        stack.http.delete(f"/v1/workloads/{waiting.id}")
    await scheduler.round()
    start(stack, first.task)
    assert workload(stack, waiting.id).text == "token 2"


async def test_a_running_try_is_adopted_even_after_a_clear_has_changed_its_uuid(stack, new_scheduler, rows, running):
    rows.set(running, "restarting")
    heir = new_scheduler(drain=3600)
    assert await heir.round(job(running._replace(id=uuid.uuid4()), content=None, adopted=True)) == []
    finish(stack, running.task)
    assert await heir.round() == ["success"]


@pytest.mark.parametrize("was_dispatched", [True, False])
async def test_an_adopted_queued_try_has_one_dispatch(stack, scheduler, new_scheduler, first, was_dispatched):
    if was_dispatched:
        await scheduler.round(job(first))
    await new_scheduler().round(job(first, adopted=True))
    assert [it["type"] for it in decisions(stack, first.task)] == ["dispatch"]


async def test_an_adopted_try_without_a_process_fails(scheduler, rows, first):
    rows.set(first, "running")
    assert await scheduler.round(job(first, content=None, adopted=True)) == ["failed"]


async def test_a_task_that_cannot_be_dispatched_fails_with_the_reason(stack, scheduler, first):
    stack.send(command("register", first.task, run={"argv": ["true"]}, queue="nobody's"))
    assert await scheduler.round(job(first)) == ["failed"]
    assert "submitted to workers" in scheduler.news[0].info


async def test_a_triggers_verdict_is_recorded(stack, scheduler, new_scheduler, rows, running):
    finish(stack, running.task)
    rows.set(running, "deferred")
    await scheduler.round()
    rows.set(running, "success")
    await new_scheduler().round()
    assert states(stack, running.task) == ["success"]


@pytest.mark.parametrize(("report", "event"), [("success", "success"), ("up_for_retry", "failed")])
async def test_a_callback_ends_as_its_process_did(stack, scheduler, task, report, event):
    theirs = Try(Task(ONE_OFFS, "callbacks", task.run_id), uuid.uuid4(), 1)
    await scheduler.round(job(theirs))
    start(stack, theirs.task)
    assert await scheduler.round() == []
    finish(stack, theirs.task, report)
    assert (await scheduler.round(), states(stack, theirs.task)) == ([event], [event])


async def test_a_clear_is_put_down_once_to_the_request_that_did_it(stack, scheduler, new_scheduler, rows, running):
    task = running.task
    finish(stack, task)
    rows.set(running, "success")
    await scheduler.round()
    rows.request("post_clear_task_instances", task, "refused", task_ids=[task.task_id])
    await scheduler.round()
    rows.request("post_clear_task_instances", task, "ann", task_ids=[[task.task_id, -1]], note="bad input")
    rows.request("post_clear_task_instances", task, "elsewhere", task_ids=["another"])
    rows.request("post_clear_task_instances", task, "malformed", task_ids=[[1, 2, 3]])
    rows.request("patch_dag_run", task, "annotator", note="no state")
    rows.set(running, "success", cleared=True)
    await new_scheduler().round()
    rows.set(second := Try(task, uuid.uuid4(), 2), "queued")
    await scheduler.round(job(second))
    await scheduler.round()
    told = [it for it in decisions(stack, task) if "in Airflow by" in it["explanation"]]
    assert [(it["explanation"].count("cleared in Airflow by ann"), it["note"]) for it in told] == [(1, "bad input")]
    assert states(stack, task) == ["success", "scheduled"]


def test_an_outage_neither_blocks_the_scheduler_nor_loses_or_doubles_a_workload(stack, rows, first):
    proxy, lost = Proxy(stack.url), []
    proxy.after = lambda path, body: b'"dispatch"' in body and not lost and not lost.append(path)
    proxy.cut()
    courier = Courier(stack.settings.model_copy(update={"url": proxy.url}), rows, OPTIONS, "scheduler")
    try:
        courier.take([waiting := job(first)])
        assert list(courier.news()) == []
        proxy.mend()
        eventually(lambda: waiting.dispatched)
    finally:
        courier.stop()
        proxy.close()
    assert [(it["type"], it["outcome"]) for it in decisions(stack, first.task)] == [
        ("dispatch", "applied"),
        ("dispatch", "unchanged"),
    ]


def test_tasks_that_get_no_answer_hold_up_no_others(stack, rows, task):
    """The proxy treats some tasks as the API treats those of a silent partition."""
    proxy, mended, news = Proxy(stack.url), threading.Event(), []

    def silent(path, body):
        """The request hangs until the partition is mended, and is then lost."""
        return b"silent-" in body and not mended.is_set() and mended.wait()

    def queued(name, number):
        rows.set(theirs := Try(replace(task, task_id=name), uuid.uuid4(), number), "queued")
        return job(theirs)

    def run_to_its_end(each):
        eventually(lambda: each.dispatched, patience)
        start(stack, each.theirs.task)
        rows.set(each.theirs, "success")
        finish(stack, each.theirs.task)
        eventually(lambda: news.extend(courier.news()) or (each, "gone", None) in news, patience)

    # Less than a request's own, so that only what does not wait for the silent ones is in time.
    proxy.before, patience = silent, REQUEST_SECONDS - 5
    courier = Courier(stack.settings.model_copy(update={"url": proxy.url}), rows, OPTIONS, "scheduler")
    try:
        courier.take(stuck := [queued(f"silent-{number}", 1) for number in range(20)])
        for number in (1, 2):
            courier.take([healthy := queued(f"healthy-{number}", number)])
            run_to_its_end(healthy)
        assert not any(it.dispatched for it in stuck)
        mended.set()
        eventually(lambda: all(it.dispatched for it in stuck))
    finally:
        mended.set()
        courier.stop()
        proxy.close()
