"""A worker behind a proxy that misbehaves, beside a silent partition, through a change of key, and being stopped."""

import asyncio
import json
import signal
import time
from dataclasses import replace

import pytest

from attemptlog import Client, Task
from attemptlog.base.tokens import Tokens
from attemptlog.client.admission import Allowed
from attemptlog.log.placement import partition_of
from attemptlog.worker import service
from attemptlog.worker.claims import Executor
from attemptlog.worker.host import Host
from attemptlog.worker.log_shipper import LogShipper
from attemptlog.worker.slots import Slots
from tests.support.commands import command
from tests.worker.support import eventually, is_report, is_start, log_page, submit, until_there, whole_log

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("status", [404, 408, 429, 403])
def test_a_proxy_s_own_answer_stops_neither_a_task_nor_its_worker(
    embedded_stack, task, script, proxy, start_worker, tmp_path, status
):
    stack, refused = embedded_stack, []
    start_worker(stack, proxy.url)
    submit(stack, task, [script(f"echo began; {until_there(tmp_path / 'end')}; echo ended")])
    eventually(lambda: stack.wait_for(task, "running")["heartbeats"])
    proxy.before = lambda path, _: refused.append(path.partition("?")[0].rpartition("/")[2]) or status
    eventually(lambda: refused.count("heartbeat") >= 3)
    # It ends the poll that was under way, so that the next one meets the proxy too.
    submit(stack, later := replace(task, task_id="later"), [script("true", "later")])
    (tmp_path / "end").touch()
    eventually(lambda: "state" in refused and {"claimable", "commands"} & set(refused))
    proxy.before = lambda path, _: False

    stack.wait_for(task, "success", try_number=1)
    stack.wait_for(later, "success")
    eventually(lambda: log_page(stack, task)["text"] == "began\nended\n")


def test_a_worker_asks_less_and_less_often_during_an_outage(embedded_stack, proxy, start_worker):
    asked = []
    proxy.before = lambda path, _: asked.append(path) or 503
    start_worker(embedded_stack, proxy.url)
    time.sleep(3)
    eventually(lambda: len(asked) > 1)
    assert len(asked) < 15


def test_a_silent_partition_holds_up_no_other_and_no_stop(
    embedded_stack, task, script, proxy, start_worker, monkeypatch
):
    stack, job = embedded_stack, script("true")
    monkeypatch.setattr(Slots, "patience", 1)

    def is_silent(task):
        return partition_of(task.key, stack.settings.partitions) == 0

    tasks = [replace(task, map_index=index) for index in range(2000)]
    # More of them than a poll can list or skip, and all ahead of the others.
    stuck, healthy = list(filter(is_silent, tasks))[:120], [it for it in tasks if not is_silent(it)][:3]
    stack.send_all([command("register", it, run={"argv": [job]}, priority=1) for it in stuck])
    stack.send_all([command("schedule", it) for it in stuck])
    claimed = set()

    def lose_its_claims(_, body):
        if b'"type":"queue"' in body and is_silent(named := Task(**json.loads(body)[0]["task"])):
            claimed.add(named)
            return 503
        return False

    proxy.before = lose_its_claims
    try:
        start_worker(stack, proxy.url, concurrency=1)
        for each in healthy:
            submit(stack, each, [job])
        for each in healthy:
            stack.wait_for(each, "success")
        assert len(claimed) == 1
    finally:
        stack.send_all([command("mark", it, state="removed") for it in stuck])


@pytest.mark.parametrize(
    ("is_unanswered", "state"),
    [(lambda _, body: b'"type":"queue"' in body, "queued"), (is_start, "running"), (is_report, "success")],
)
def test_an_attempt_that_waits_for_an_answer_lends_its_slot_and_runs_only_once_it_has_it_back(
    embedded_stack, task, script, proxy, start_worker, monkeypatch, tmp_path, is_unanswered, state
):
    stack, held_back = embedded_stack, []
    monkeypatch.setattr(Slots, "patience", 0.2)
    home = partition_of(task.key, stack.settings.partitions)
    others = (replace(task, task_id=f"other-{number}") for number in range(100))
    other = next(it for it in others if partition_of(it.key, stack.settings.partitions) != home)
    submit(stack, task, [script(f"test ! -e {tmp_path}/busy")])
    name = stack.wait_for(task, "scheduled")["attempt_id"]
    proxy.before = lambda path, body: name in f"{path}{body}" and is_unanswered(path, body) and not held_back.append(1)
    start_worker(stack, proxy.url, concurrency=1)
    eventually(lambda: held_back)
    submit(
        stack, other, [script(f"touch {tmp_path}/busy; {until_there(tmp_path / 'end')}; rm {tmp_path}/busy", "other")]
    )
    eventually((tmp_path / "busy").exists)

    proxy.before = lambda path, _: False
    stack.wait_for(task, state)
    beats = stack.wait_for(other)["heartbeats"]
    eventually(lambda: stack.wait_for(other)["heartbeats"] > beats + 6)
    (tmp_path / "end").touch()
    stack.wait_for(task, "success", try_number=1)


def test_a_report_waits_for_a_new_token_after_a_change_of_key(new_stack, task, script, tmp_path):
    stack, token_file = new_stack("embedded"), tmp_path / "token"
    services = stack.serve()
    token_file.write_text(Tokens.from_settings(stack.settings).mint("night", "worker", 600))
    job = script(f"echo began | tee -a {tmp_path}/runs; {until_there(tmp_path / 'end')}; echo ended")
    worker = stack.spawn("worker", "--allow", job, "--token-file", str(token_file))
    submit(stack, task, [job])
    eventually((tmp_path / "runs").exists)

    services.stop()
    new_key, port = "n" * 64, stack.url.rpartition(":")[2]
    stack.spawn("serve", "writer", "projector", "api", "--port", port, env={"ATTEMPTLOG_JWT_SECRET": new_key})
    stack.http.headers["Authorization"] = f"Bearer {Tokens(new_key).mint('test', 'operator', 600)}"
    eventually(lambda: stack._is_ready("/readyz"))
    (tmp_path / "end").touch()
    eventually(lambda: "succeeded" in worker.log_tail())
    assert stack.wait_for(task)["state"] == "running"
    token_file.write_text(Tokens(new_key).mint("night", "worker", 600) + "\n")

    stack.wait_for(task, "success", try_number=1, stop_evidence="worker_report")
    eventually(lambda: log_page(stack, task)["text"] == "began\nended\n")
    assert (tmp_path / "runs").read_text() == "began\n"
    assert worker.stop() == 0


def test_a_draining_worker_claims_nothing_lets_tasks_finish_and_stops_the_rest_at_a_second_signal(
    embedded_stack, task, script, spawn, tmp_path
):
    stack, (endless, later) = embedded_stack, (replace(task, task_id=name) for name in ("endless", "later"))
    worker = spawn(stack, "worker", "--allow", f"{tmp_path}/*", "--drain", "unlimited", "--grace", "600")
    submit(stack, task, [script(until_there(tmp_path / "end"))])
    submit(stack, endless, [script("exec sleep 600", "endless")])
    [name] = {stack.wait_for(it, "running")["executor"] for it in (task, endless)}
    worker.send_signal(signal.SIGTERM)
    eventually(lambda: any(it.name == name and it.draining for it in stack.client.workers()))
    submit(stack, later, [script("true", "later")])
    stack.wait_for(later, "scheduled")
    (tmp_path / "end").touch()
    stack.wait_for(task, "success")
    assert stack.wait_for(endless)["state"] == "running"

    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0
    assert "shut down" in stack.wait_for(endless, "failed")["error"]
    assert stack.send(command("mark", later, state="removed", if_state="scheduled")).accepted
    assert name not in [it.name for it in stack.client.workers()]


def test_a_drain_ends_by_itself(embedded_stack, task, script, spawn):
    worker = spawn(embedded_stack, "worker", "--allow", job := script("exec sleep 600"), "--drain", "0.2")
    submit(embedded_stack, task, [job])
    embedded_stack.wait_for(task, "running")
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0
    assert whole_log(embedded_stack, task, 1) == "[attemptlog: stopped because its worker was shut down]\n"


async def test_a_background_task_that_fails_ends_the_worker_with_its_error(embedded_stack, task, script, monkeypatch):
    async def broken(*arguments):
        raise ZeroDivisionError

    monkeypatch.setattr(LogShipper, "ship", broken)
    submit(embedded_stack, task, [job := script("exec sleep 600")], heartbeat_timeout=5)
    async with Client.through_api(embedded_stack.settings) as client:
        host = Host(Executor(client), client.api, print, grace=0, heartbeat_interval=1)
        with pytest.raises(ZeroDivisionError):
            await asyncio.wait_for(service.Worker(host, Allowed([job]), 1).run(), 60)
    embedded_stack.send(command("mark", task, state="removed"))
