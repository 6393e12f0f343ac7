import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from attemptlog import AttemptStopped, BadInput, Client, InvalidCommand, SyncClient, TaskFinished
from attemptlog.client import hold
from attemptlog.launcher import Child
from tests.support.commands import command
from tests.worker.support import Proxy

PATIENCE = 120
QUICK = {"heartbeat_interval": 0.05}


@pytest.fixture
def client(embedded_stack):
    return embedded_stack.client


@pytest.fixture
def proxy(embedded_stack):
    proxy = Proxy(embedded_stack.url)
    yield proxy
    proxy.close()


def until_asked(stack, task, kind, reason):
    """Waits until a command of this kind has been refused for this reason."""
    while not any((it.type, it.reason) == (kind, reason) for it in stack.client.decisions(task, fresh=True)):
        pass


def test_a_body_that_ends_is_a_success_with_its_result(client, embedded_stack, task):
    with client.attempt(task, **QUICK) as attempt:
        while not client.task(task, fresh=True).heartbeats:
            assert not attempt.wait_for_stop(0.05)
        row = client.task(task)
        assert (row.state, row.attempt_id, row.fencing_token) == ("running", attempt.attempt_id, attempt.fencing_token)
        assert client.send(command("finish", task, try_number=1, state="failed")).reason == "running_elsewhere"
        with pytest.raises(InvalidCommand):
            attempt.set_result(object())
        attempt.set_result({"rows": 7})
    assert attempt.report.live.state == "success"
    assert client.result(task) == {"rows": 7}
    with pytest.raises(TaskFinished, match="success") as finished, client.attempt(task):
        pytest.fail("a finished task ran again")
    assert finished.value.state == "success"


async def test_entering_again_waits_for_the_retry_until_none_is_left(stack, task):
    settings, tokens = stack.settings.model_copy(update={"url": None}), []
    async with Client(settings=settings) as client:
        with pytest.raises(TaskFinished, match="failed"):
            while True:
                with pytest.raises(OSError, match="no input"):
                    async with client.attempt(task, retries=1, retry_delay=0.3) as attempt:
                        tokens.append(attempt.fencing_token)
                        raise OSError("no input \0 \ud800")
    first, second = stack.client.tries(task, fresh=True)
    assert first.error == second.error == r"OSError: no input \x00 \ud800"
    assert (second.start_date - first.end_date).total_seconds() >= 0.3
    assert len(tokens) == 2 and tokens[0] < tokens[1]


def test_a_cleared_body_is_told_and_is_replaced_only_once_it_has_left(client, task):
    with pytest.raises(AttemptStopped, match="restarting"), client.attempt(task, **QUICK) as attempt:
        client.send(command("clear", task))
        assert attempt.wait_for_stop(PATIENCE)
        beats = client.task(task, fresh=True).heartbeats
        while (row := client.task(task, fresh=True)).heartbeats == beats:
            pass
        assert (row.state, row.try_number, row.held) == ("restarting", 1, True)
    assert attempt.report.archived.stop_evidence == "supervisor_ack"
    with client.attempt(task) as replacement:
        assert replacement.try_number == 2


@pytest.mark.parametrize(("kind", "fields", "state"), [("clear", {}, None), ("mark", {"state": "failed"}, "failed")])
def test_a_stop_that_the_body_never_heard_of_is_no_success(client, task, kind, fields, state):
    with pytest.raises(AttemptStopped), client.attempt(task, heartbeat_interval=3600):
        client.send(command(kind, task, **fields))
    row = client.task(task, fresh=True)
    assert (row.state, row.held) == (state, False)


def test_a_run_timeout_stops_the_body_and_fails_the_try(client, task):
    with pytest.raises(AttemptStopped, match="run_timeout"), client.attempt(task, run_timeout=0.1, **QUICK) as attempt:
        attempt.wait_for_stop(PATIENCE)
        attempt.raise_if_stopped()
        pytest.fail("the body went on")
    assert attempt.report.live.state == "failed"


def test_of_many_callers_in_one_process_one_runs(client, task):
    def call(_):
        try:
            with client.attempt(task):
                until_another_is_refused()
                return "ran"
        except TaskFinished as finished:
            return finished.state

    def until_another_is_refused():
        while all(it.accepted or it.live is None for it in client.decisions(task, fresh=True)):
            pass

    with ThreadPoolExecutor(4) as threads:
        assert sorted(threads.map(call, range(4))) == ["ran", "success", "success", "success"]


async def test_a_lock_is_waited_for_and_a_waiter_that_gives_up_leaves_the_line(embedded_stack, task):
    quitter, second = replace(task, task_id="quitter"), replace(task, task_id="second")
    locks, inside = {task.run_id: 1}, []

    async def work(client, each):
        async with client.attempt(each, locks=locks) as attempt:
            inside.append(attempt.lock_tokens[task.run_id])

    async def waiting(client, each):
        working = asyncio.create_task(work(client, each))
        await client.send(command("register", each, locks=locks))
        await asyncio.to_thread(until_asked, embedded_stack, each, "start", "locked")
        return working

    async with Client.through_api(embedded_stack.settings) as client:
        async with client.attempt(task, locks=locks) as first:
            quitting, patient = await waiting(client, quitter), await waiting(client, second)
            quitting.cancel()
            await asyncio.wait([quitting])
            assert inside == []
        await patient
        assert len(inside) == 1 and inside[0] > first.lock_tokens[task.run_id]
        assert (await client.task(quitter, fresh=True)).error == "its caller gave up before it began"


def test_a_body_that_is_cut_off_is_told_to_stop_before_its_timeout_and_fails(proxy, embedded_stack, task, monkeypatch):
    with SyncClient(url=proxy.url, token=embedded_stack.token) as client:
        with pytest.raises(AttemptStopped, match="lease"), client.attempt(task, heartbeat_timeout=3000) as attempt:
            proxy.cut()
            cut_at = hold.lease_clock()
            monkeypatch.setattr(hold, "lease_clock", lambda: cut_at + 2000)
            assert not attempt.should_stop
            monkeypatch.setattr(hold, "lease_clock", lambda: cut_at + 2250)
            assert attempt.wait_for_stop(PATIENCE)
            proxy.mend()
        row = client.task(task, fresh=True)
    assert (row.state, row.held) == ("failed", False)


def test_every_answer_may_be_lost_once(proxy, embedded_stack, task):
    seen = set()
    proxy.after = lambda path, body: body not in seen and not seen.add(body)
    with SyncClient(url=proxy.url, token=embedded_stack.token) as client, client.attempt(task, retries=1) as attempt:
        attempt.set_result(1)
    assert [(it.try_number, it.state) for it in embedded_stack.client.tries(task, fresh=True)] == [(1, "success")]


def test_a_clear_while_the_start_goes_unanswered_does_not_run_the_body_twice(proxy, embedded_stack, task):
    cleared = []

    def clear_once(path, body):
        if b'"start"' in body and not cleared:
            cleared.append(embedded_stack.send(command("clear", task)))
            return True
        return False

    proxy.after = clear_once
    with SyncClient(url=proxy.url, token=embedded_stack.token) as client, client.attempt(task) as attempt:
        assert attempt.try_number == 2
    assert embedded_stack.client.tries(task, fresh=True)[0].stop_evidence == "supervisor_ack"


def test_an_interrupted_program_reports_before_it_exits(embedded_stack, task, tmp_path):
    program = f"""
import signal
from attemptlog import SyncClient, Task
signal.signal(signal.SIGINT, signal.default_int_handler)
with SyncClient(token={embedded_stack.token!r}) as client, client.attempt({task!r}) as attempt:
    signal.raise_signal(signal.SIGINT)
"""
    with Child([sys.executable, "-c", program], log=tmp_path / "log", env=embedded_stack.env):
        embedded_stack.wait_for(task, "failed", error="KeyboardInterrupt", held=False, timeout=PATIENCE)


def test_a_bad_policy_sends_nothing(client, task):
    with pytest.raises(InvalidCommand, match="retrys"), client.attempt(task, retrys=1):
        pass
    with pytest.raises(BadInput, match="is for workers"), client.attempt(task, run={"argv": ["true"]}):
        pass
    assert list(client.tasks(run_id=task.run_id, fresh=True)) == []
