"""A stop reaches its task without a heartbeat being due, and heartbeats are few and shared.

No test here measures time: with an hour between heartbeats, only the news can have stopped a task.
"""

import json
import time
from dataclasses import replace

import pytest

from attemptlog import AttemptStopped, SyncClient
from attemptlog.base.tokens import Tokens
from attemptlog.client import pace
from attemptlog.client.lease import Lease
from attemptlog.client.stop_watch import StopWatch
from attemptlog.launcher import free_port
from attemptlog.worker.execution_client import REQUEST_SECONDS
from tests.support.commands import command
from tests.worker.support import eventually, submit

HOUR = 3600
PATIENT = {"heartbeat_timeout": 10 * HOUR}
STOPS, SHARED = "/v1/stops", "/v1/heartbeats"


@pytest.fixture
def sleeper(script, tmp_path):
    """A job that sleeps in its first try."""
    return script(f"test $ATTEMPTLOG_TRY_NUMBER = 1 || exit 0; touch {tmp_path}/$ATTEMPTLOG_TASK_ID; exec sleep 200")


@pytest.fixture
def set_running(sleeper, tmp_path):
    def start(stack, *tasks):
        for task in tasks:
            submit(stack, task, [sleeper], **PATIENT)
        eventually(lambda: all((tmp_path / task.task_id).exists() for task in tasks))

    return start


def heartbeats(stack, task):
    return stack.client.task(task, fresh=True).heartbeats


def wait_until_stopped(stack, task):
    eventually(lambda: stack.tries(task)[0]["stop_evidence"] == "supervisor_ack")


def answered(proxy):
    """The path and body of each request that the API answers from now on."""
    seen = []
    proxy.after = lambda path, body: seen.append((path, body))
    return seen


def test_a_clear_or_a_mark_stops_its_task_and_no_other(stack, task, start_worker, set_running):
    cleared, marked, bystander = (replace(task, task_id=name) for name in ("cleared", "marked", "bystander"))
    start_worker(stack, interval=HOUR)
    set_running(stack, cleared, marked, bystander)
    stack.send_all([command("clear", cleared), command("mark", marked, state="failed")])
    wait_until_stopped(stack, cleared)
    wait_until_stopped(stack, marked)
    stack.wait_for(cleared, "success", try_number=2)
    assert stack.wait_for(bystander)["state"] == "running"


def test_a_presumed_stop_is_made_real(embedded_stack, task, start_worker, set_running):
    host = start_worker(embedded_stack, interval=HOUR)
    set_running(embedded_stack, task)
    assert embedded_stack.send(command("orphan", task)).accepted
    embedded_stack.wait_for(task, "success", try_number=2)
    eventually(lambda: not host.heartbeats.stops.paces)


@pytest.mark.slow
def test_cancel_stops_a_task_under_run(embedded_stack, task, sleeper, spawn, tmp_path):
    flags = ["--heartbeat-interval", str(HOUR), "--heartbeat-timeout", str(10 * HOUR)]
    running = spawn(embedded_stack, "run", str(task), *flags, "--", sleeper)
    eventually((tmp_path / task.task_id).exists)
    assert embedded_stack.cli("cancel", str(task)).returncode == 0
    assert running.wait(60) == 1
    wait_until_stopped(embedded_stack, task)


def test_a_clear_that_overtakes_the_answer_to_the_start(embedded_stack, task, sleeper, proxy, start_worker):
    def clear_first(path, body):
        if (path.endswith("/run") or b'"type":"start"' in body) and not cleared:
            cleared.append(embedded_stack.send(command("clear", task)))

    cleared, proxy.after = [], clear_first
    start_worker(embedded_stack, proxy.url, interval=HOUR)
    submit(embedded_stack, task, [sleeper], **PATIENT)
    embedded_stack.wait_for(task, "success", try_number=2)
    wait_until_stopped(embedded_stack, task)


def test_a_clear_between_two_polls_or_in_a_lost_answer(embedded_stack, task, proxy, start_worker, set_running):
    lost = []
    proxy.after = lambda path, _: path == STOPS and not lost and not lost.append(path)
    proxy.before = lambda path, _: path == STOPS
    start_worker(embedded_stack, proxy.url, interval=HOUR)
    set_running(embedded_stack, task)
    embedded_stack.send(command("clear", task))
    proxy.before = lambda path, _: False
    wait_until_stopped(embedded_stack, task)
    assert lost


@pytest.mark.slow
def test_a_clear_that_came_through_another_api_or_before_this_one_began(
    embedded_stack, task, proxy, spawn, start_worker, set_running
):
    stack, port, later = embedded_stack, free_port(), replace(task, task_id="later")
    proxy.before = lambda path, _: path == STOPS
    start_worker(stack, proxy.url, interval=HOUR)
    set_running(stack, task, later)
    stack.send(command("clear", task))
    second = spawn(stack, "serve", "api", "--port", str(port))
    second.wait_until(lambda: stack._is_ready(f"http://127.0.0.1:{port}/readyz"))
    proxy.upstream.base_url = f"http://127.0.0.1:{port}"
    proxy.before = lambda path, _: False
    wait_until_stopped(stack, task)

    eventually(lambda: heartbeats(stack, later))
    stack.send(command("clear", later))
    wait_until_stopped(stack, later)
    for each in (task, later):
        stack.wait_for(each, "success")
    proxy.upstream.base_url = stack.url


@pytest.fixture
def default_pace(monkeypatch):
    """The two default intervals, so far apart that a test can tell which one is in force."""
    monkeypatch.setattr(pace, "SECONDS_WITH_NEWS", HOUR)
    monkeypatch.setattr(pace, "SECONDS_WITHOUT_NEWS", 0.05)
    monkeypatch.setattr("attemptlog.client.stop_watch._WAIT_SECONDS", 0.1)
    monkeypatch.setattr("attemptlog.client.stop_watch._LATE_SECONDS", 60)


@pytest.mark.parametrize("fault", [True, 404, 504], ids=["cut", "no such route", "timed out"])
def test_heartbeats_are_frequent_only_while_there_is_no_news(
    embedded_stack, task, proxy, start_worker, set_running, default_pace, fault
):
    stack, seen = embedded_stack, answered(proxy)
    start_worker(stack, proxy.url, interval=None)
    eventually(lambda: [path for path, _ in seen].count(STOPS) > 1)
    set_running(stack, task)
    seen.clear()
    eventually(lambda: [path for path, _ in seen].count(STOPS) > 4)
    assert heartbeats(stack, task) == 0

    proxy.before = lambda path, _: path == STOPS and fault
    eventually(lambda: heartbeats(stack, task) > 2)
    stack.send(command("mark", task, state="failed"))
    wait_until_stopped(stack, task)


def test_a_false_hint_costs_only_a_heartbeat(embedded_stack, task, start_worker, set_running, monkeypatch):
    ask = StopWatch._ask

    async def lying(watch, wait):
        stops = await ask(watch, 0)
        stops.attempts += watch.paces.values()
        return stops

    monkeypatch.setattr(StopWatch, "_ask", lying)
    start_worker(embedded_stack, interval=HOUR)
    set_running(embedded_stack, task)
    eventually(lambda: heartbeats(embedded_stack, task))
    assert embedded_stack.wait_for(task)["state"] == "running"
    embedded_stack.send(command("mark", task, state="failed"))
    wait_until_stopped(embedded_stack, task)


def test_heartbeats_go_together_and_alone_when_that_fails(
    embedded_stack, task, proxy, start_worker, set_running, default_pace
):
    stack, seen = embedded_stack, answered(proxy)
    tasks = [replace(task, task_id=f"load-{number}") for number in range(3)]
    start_worker(stack, proxy.url, interval=0.3)
    set_running(stack, *tasks)
    eventually(lambda: any(path == SHARED and len(json.loads(body)["heartbeats"]) == 3 for path, body in seen))

    proxy.before = lambda path, _: path == SHARED and 503
    before = {it: heartbeats(stack, it) for it in tasks}
    eventually(lambda: all(heartbeats(stack, it) > before[it] + 1 for it in tasks))


def test_tasks_heartbeat_and_stop_by_their_own_tokens_when_the_worker_s_has_expired(
    embedded_stack, task, start_worker, set_running, default_pace
):
    stack, tasks = embedded_stack, [replace(task, task_id=name) for name in ("one", "two")]
    headers = start_worker(stack, interval=None, concurrency=2).executor.client.api.http.headers
    set_running(stack, *tasks)
    headers["Authorization"] = f"Bearer {Tokens.from_settings(stack.settings).mint('night', 'worker', -HOUR)}"
    eventually(lambda: all(heartbeats(stack, it) > 2 for it in tasks))
    stack.send(command("mark", tasks[0], state="failed"))
    wait_until_stopped(stack, tasks[0])
    headers["Authorization"] = f"Bearer {stack.token}"


def test_short_jobs_cost_no_poll_and_no_heartbeat(embedded_stack, task, script, proxy, start_worker):
    seen, began, job = answered(proxy), time.monotonic(), script("true")
    start_worker(embedded_stack, proxy.url, interval=HOUR)
    for each in (replace(task, map_index=index) for index in range(3)):
        submit(embedded_stack, each, [job], **PATIENT)
        embedded_stack.wait_for(each, "success")
    paths = [path for path, _ in seen]
    assert not [path for path in paths if "heartbeat" in path]
    assert paths.count(STOPS) <= (time.monotonic() - began) / 3.9


def test_the_default_pace_survives_the_outage_that_the_docs_promise():
    relaxed = pace.Pace(None)
    relaxed.started(0, heartbeat_timeout=300)
    eager = relaxed.interval
    relaxed.set_has_news(True)
    assert relaxed.interval - eager <= 30
    recovery = REQUEST_SECONDS + relaxed.longest_pause
    assert Lease.after(0, 300, grace=10).term_at - relaxed.interval - recovery >= 235


def test_blocks_in_our_own_process_hear_of_their_stops(embedded_stack, task):
    stack, other = embedded_stack, replace(task, task_id="other")
    with SyncClient(url=stack.url, token=stack.token) as client:
        with pytest.raises(AttemptStopped), client.attempt(task, heartbeat_interval=HOUR, **PATIENT) as outer:
            with pytest.raises(AttemptStopped), client.attempt(other, heartbeat_interval=HOUR, **PATIENT) as inner:
                stack.send(command("clear", other))
                assert inner.wait_for_stop(60)
            assert not outer.should_stop
            stack.send(command("mark", task, state="failed"))
            assert outer.wait_for_stop(60)
        timed = client.attempt(other, heartbeat_interval=HOUR, run_timeout=0.2, **PATIENT)
        with pytest.raises(AttemptStopped, match="run_timeout"), timed as attempt:
            assert attempt.wait_for_stop(60)
