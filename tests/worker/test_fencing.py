"""A supervisor that is killed, frozen or cut off, and answers that are lost or late."""

import os
import signal
import time

import pytest

from tests.support.commands import command
from tests.worker.support import decisions, eventually, is_start, submit, whole_log

pytestmark = pytest.mark.slow

# With the default grace of 10 s. A busy machine may fence a healthy try, which the retries absorb.
SHORT_TIMEOUT = {"heartbeat_timeout": 2, "retries": 20, "retry_delay": 0}


@pytest.mark.parametrize("harm", ["killed", "group killed", "frozen", "cut off"])
def test_a_presumed_stop_is_a_real_one(embedded_stack, task, witness, own_jobs, proxy, spawn, start_worker, harm):
    stack = embedded_stack
    url = proxy.url if harm == "cut off" else stack.url
    victim = spawn(stack, "worker", "--allow", own_jobs, "--url", url, "--concurrency", "1")
    submit(stack, task, witness.argv(last_try=10**6), **SHORT_TIMEOUT)
    witness.wait_for_tree()
    {
        "killed": victim.kill,
        "group killed": lambda: os.killpg(victim.pid, signal.SIGKILL),
        "frozen": lambda: victim.send_signal(signal.SIGSTOP),
        "cut off": proxy.cut,
    }[harm]()
    (witness.folder / "succeed").touch()
    start_worker(stack)

    stack.wait_for(task, "success")
    assert "presumed" in [it["stop_evidence"] for it in stack.tries(task)]
    assert witness.events("overlap") == []
    if harm in ("frozen", "cut off"):
        proxy.mend()
        victim.send_signal(signal.SIGCONT)
        eventually(lambda: "fenced" in victim.log_tail())
        assert victim.stop() == 0
        assert stack.tries(task)[-1]["state"] == "success"


def test_a_task_dies_with_its_supervisor_even_if_it_opted_out(embedded_stack, task, witness, spawn):
    supervisor = spawn(embedded_stack, "run", str(task), "--no-fence", "--grace", "600", "--", *witness.argv())
    witness.wait_for_tree()
    supervisor.kill()
    eventually(lambda: not witness.is_locked(), timeout=20)


@pytest.fixture
def stack_without_timeouts(new_stack, proxy):
    stack = new_stack("embedded")
    stack.serve("writer", "projector", "api")
    proxy.upstream.base_url = stack.url
    return stack


def test_fenced_or_not_a_supervisor_reports_when_it_reaches_us_again(
    stack_without_timeouts, task, witness, proxy, start_worker, script, tmp_path
):
    stack, opted_out = stack_without_timeouts, type(task)(task.dag_id, task.run_id, "opted_out")
    start_worker(stack, proxy.url)
    job = script(f"touch {tmp_path}/began; until test -e {tmp_path}/end; do sleep 0.05; done; echo survived")
    submit(stack, opted_out, [job], fence=False, heartbeat_timeout=2)
    stack.send(command("schedule", opted_out))
    eventually((tmp_path / "began").exists)
    submit(stack, task, witness.argv(), heartbeat_timeout=3)
    stack.send(command("schedule", task))
    witness.wait_for_tree()

    proxy.cut()
    eventually(lambda: not witness.is_locked())
    (tmp_path / "end").touch()
    proxy.mend()

    fenced = stack.wait_for(task, "failed")
    assert (fenced["stop_evidence"], fenced["error"][:7]) == ("executor_event", "fenced:")
    stack.wait_for(opted_out, "success")
    assert whole_log(stack, opted_out, 1) == "survived\n"


def test_a_start_whose_answer_comes_too_late_runs_nothing(embedded_stack, task, witness, proxy, start_worker):
    def hold_back(path, body):
        if is_start(path, body):
            embedded_stack.wait_for(task, "failed")

    proxy.after = hold_back
    start_worker(embedded_stack, proxy.url)
    submit(embedded_stack, task, witness.argv(), heartbeat_timeout=1)
    eventually(lambda: any(it["type"] == "finish" for it in decisions(embedded_stack, task)))
    assert embedded_stack.tries(task)[0]["stop_evidence"] == "presumed"
    assert witness.events() == []


def test_a_start_that_is_refused_runs_nothing(embedded_stack, task, witness, proxy, start_worker):
    proxy.before = lambda path, body: (
        is_start(path, body) and not embedded_stack.send(command("mark", task, state="skipped"))
    )
    start_worker(embedded_stack, proxy.url)
    submit(embedded_stack, task, witness.argv())
    eventually(lambda: any(it["type"] == "executor-event" for it in decisions(embedded_stack, task)))
    assert [it["state"] for it in embedded_stack.tries(task)] == ["skipped"]
    assert witness.events() == []


def test_a_timeout_that_no_heartbeat_could_meet_runs_nothing(embedded_stack, task, witness, start_worker):
    start_worker(embedded_stack)
    submit(embedded_stack, task, witness.argv(), heartbeat_timeout=0)
    embedded_stack.wait_for(task, "failed")
    time.sleep(0.2)
    assert witness.events() == []


def test_every_request_is_sent_again_when_its_answer_is_lost(
    embedded_stack, task, proxy, start_worker, script, tmp_path
):
    seen = set()

    def lose_the_first(path, body):
        is_first = (path, body) not in seen and not path.startswith("/v1/claimable")
        seen.add((path, body))
        return is_first

    proxy.after = lose_the_first
    start_worker(embedded_stack, proxy.url)
    job = script(f"echo try $ATTEMPTLOG_TRY_NUMBER | tee -a {tmp_path}/runs; test $ATTEMPTLOG_TRY_NUMBER = 2")
    submit(embedded_stack, task, [job], retries=5, retry_delay=0)
    embedded_stack.wait_for(task, "success")
    assert [it["stop_evidence"] for it in embedded_stack.tries(task)] == ["worker_report"] * 2
    assert (tmp_path / "runs").read_text() == "try 1\ntry 2\n"
    assert whole_log(embedded_stack, task, 1) == "try 1\n"
