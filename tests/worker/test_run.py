"""`attemptlog run`."""

import signal

import pytest

from tests.support.commands import command
from tests.worker.support import eventually, submit, whole_log

pytestmark = pytest.mark.slow


def test_it_retries_to_success_and_then_runs_nothing_more(stack, task, script):
    job = script("echo try $ATTEMPTLOG_TRY_NUMBER > /dev/stderr; test $ATTEMPTLOG_TRY_NUMBER = 2")
    done = stack.cli("run", str(task), "--retries", "3", "--retry-delay", "0.2", "--", job)
    assert (done.returncode, done.stdout) == (0, "try 1\ntry 2\n"), done.stderr
    assert [(it["state"], it["error"]) for it in stack.tries(task)] == [
        ("failed", "exited with status 1"),
        ("success", None),
    ]
    assert whole_log(stack, task, 1) == "try 1\n"

    again = stack.cli("run", str(task), "--", job)
    assert (again.returncode, again.stdout, "nothing was run here" in again.stderr) == (0, "", True)
    policy = stack.wait_for(task)["policy"]
    assert (policy["run"], policy["retries"]) == (None, 3)


def test_ctrl_c_stops_the_task_and_records_it(embedded_stack, task, witness, spawn):
    running = spawn(embedded_stack, "run", str(task), "--retries", "3", "--", *witness.argv(linger=0.3))
    witness.wait_for_tree()
    running.send_signal(signal.SIGINT)
    assert running.wait(60) == 1
    assert not witness.is_locked()
    [only] = embedded_stack.tries(task)
    assert (only["state"], only["stop_evidence"], only["error"][:11]) == ("failed", "worker_report", "interrupted")


def test_a_second_run_waits_and_a_clear_starts_one_replacement(embedded_stack, task, witness, spawn):
    arguments = ("run", str(task), "--heartbeat-interval", "0.1", "--", *witness.argv(linger=0.3))
    first = spawn(embedded_stack, *arguments)
    witness.wait_for_tree()
    second = spawn(embedded_stack, *arguments)
    eventually(lambda: "try 1 is running elsewhere" in second.log_tail())
    embedded_stack.send(command("clear", task))
    assert (first.wait(60), second.wait(60)) == (0, 0)
    assert [(it.name, it.try_number) for it in witness.events("start", "success", "overlap")] == [
        ("start", 1),
        ("success", 2),
    ]


def test_a_mark_stops_the_task_and_ends_the_hold(embedded_stack, task, witness, spawn):
    running = spawn(embedded_stack, "run", str(task), "--heartbeat-interval", "0.1", "--", *witness.argv(linger=0.1))
    witness.wait_for_tree()
    embedded_stack.send(command("mark", task, state="failed"))
    assert running.wait(60) == 1
    assert [(it["state"], it["stop_evidence"]) for it in embedded_stack.tries(task)] == [("failed", "supervisor_ack")]


def test_a_report_that_repeats_a_mark_ends_the_hold_too(embedded_stack, task, script, spawn, proxy, tmp_path):
    job = script(f"until test -e {tmp_path}/go; do sleep 0.05; done")
    proxy.before = lambda path, _: path == "/v1/stops"
    running = spawn(embedded_stack, "run", str(task), "--url", proxy.url, "--heartbeat-interval", "30", "--", job)
    embedded_stack.wait_for(task, "running")
    embedded_stack.send(command("mark", task, state="success"))
    (tmp_path / "go").touch()
    assert running.wait(60) == 0
    assert embedded_stack.wait_for(task, "success", held=False)["stop_evidence"] == "worker_report"


def test_it_leaves_a_submitted_task_alone(embedded_stack, task):
    submit(embedded_stack, task, ["/for/a/worker"])
    done = embedded_stack.cli("run", str(task), "--", "true")
    assert (done.returncode, "submitted to workers" in done.stderr) == (1, True)
    assert embedded_stack.wait_for(task)["policy"]["run"]["argv"] == ["/for/a/worker"]
    embedded_stack.send(command("mark", task, state="removed"))


def test_a_mistyped_program_registers_nothing(embedded_stack, task):
    done = embedded_stack.cli("run", str(task), "--", "pyhton", "job.py")
    assert (done.returncode, "cannot run 'pyhton'" in done.stderr) == (2, True)
    assert embedded_stack.send(command("schedule", task)).reason == "not_found"
