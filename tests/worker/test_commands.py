"""submit, wait, result, cancel and workers, and the flags that follow from the policy."""

import json
from dataclasses import replace

import pytest
import typer.main

from attemptlog.base.errors import BadInput, NotFound
from attemptlog.cli.app import app
from attemptlog.cli.policy_flags import flag_of, policy_from
from attemptlog_events.policy import PolicyFields
from tests.support.commands import command, running
from tests.worker.support import eventually, submit, until_there

pytestmark = pytest.mark.slow


@pytest.fixture
def stack(embedded_stack):
    return embedded_stack


@pytest.mark.parametrize("name", ["run", "submit"])
def test_every_field_of_the_policy_has_a_flag(name):
    flags = {flag for option in typer.main.get_command(app).commands[name].params for flag in option.opts}
    assert {flag_of(field) for field in PolicyFields.model_fields} - flags == {"--run"}


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ({"not_before": "tonight"}, "--not-before: "),
        ({"run_timeout": float("nan")}, "--timeout: "),
        ({"locks": ["a=0"]}, "--lock"),
        ({"locks": ["a=many"]}, "NAME=LIMIT"),
        ({"locks": ["a", "a=2"]}, "two different limits"),
        ({"locks": list("abcdefghi")}, "--lock: .*8"),
    ],
)
def test_a_bad_policy_is_refused_by_the_name_of_its_flag(flags, problem):
    with pytest.raises(BadInput, match=problem):
        policy_from(flags)


@pytest.mark.parametrize(("flags", "problem"), [(["--cwd", "jobs"], "absolute path"), (["--env", "DAY"], "NAME=VALUE")])
def test_a_malformed_run_is_not_submitted(stack, task, flags, problem):
    done = stack.cli("submit", str(task), *flags, "--", "true")
    assert (done.returncode, problem in done.stderr) == (2, True)
    with pytest.raises(NotFound):
        stack.client.wait(task)


def test_submitting_again_keeps_nothing_and_says_what_changed(stack, task):
    times = "--not-before 2999-01-01T00:00:00Z --logical-date 2026-03-01T00:00:00Z"
    flags = f"{times} --timeout 60 --lock a --lock b=3 --priority -2 --cwd /x --env A=b=c --final-exit-code 3"
    assert stack.cli("submit", str(task), *flags.split(), "--", "/a/job").returncode == 0
    assert (
        stack.client.task(task).policy.items()
        >= {
            "not_before": "2999-01-01T00:00:00Z",
            "logical_date": "2026-03-01T00:00:00Z",
            "run_timeout": 60,
            "priority": -2,
        }.items()
    )

    said = stack.cli("submit", str(task), *times.split(), "--", "/another/job").stderr
    assert set(said.replace(f"{task}: ", "").splitlines()[:-1]) == {
        "priority changed from -2 to none",
        "run_timeout changed from 60.0 to none",
        'locks changed from {"a": 1, "b": 3} to none',
        'run.argv changed from ["/a/job"] to ["/another/job"]',
        'run.cwd changed from "/x" to none',
        'run.env changed from {"A": "b=c"} to none',
        "run.final_exit_codes changed from [3] to none",
    }
    assert "it will run as now submitted" in said and "2999" in said


def test_each_try_shows_what_it_ran_and_a_submit_says_when_it_will_not_run(stack, task, script, start_worker, tmp_path):
    old, new = script(until_there(tmp_path / "end"), "old"), script("echo 42 > $ATTEMPTLOG_RESULT_FILE", "new")
    start_worker(stack)
    submit(stack, task, [old])
    stack.wait_for(task, "running")
    assert "try 1 is running with the earlier command" in stack.cli("submit", str(task), "--", new, "a b").stderr
    stack.send(command("clear", task))
    stack.wait_for(task, "success")

    again = stack.cli("submit", str(task), "--wait", "-o", "json", "--", new, "a b")
    assert "nothing changed" in again.stderr and "will not run" in again.stderr
    assert (again.returncode, json.loads(again.stdout)["state"], json.loads(again.stdout)["result"]) == (
        0,
        "success",
        42,
    )
    first, second = stack.cli("show", str(task)).stdout.splitlines()[2:]
    assert first.endswith(old) and second.endswith(f"{new} 'a b'")
    assert stack.cli("result", str(task)).stdout == "42\n"
    assert "try 1 of" in stack.cli("result", str(task), "--try", "1").stderr


def test_cancel_fails_a_task_for_good_and_wait_returns_only_when_its_process_has_gone(stack, task, spawn):
    stack.send_all(running(task, retries=3))
    assert stack.cli("cancel", str(task)).returncode == 0
    waiting = spawn(stack, "wait", str(task))
    eventually(lambda: "is failed, but waits for" in waiting.log_tail())
    stack.send(command("executor-event", task, try_number=1, state="failed"))
    assert waiting.wait(60) == 1
    assert [it["state"] for it in stack.tries(task)] == ["failed"]


def test_cancel_leaves_a_finished_task_its_outcome(stack, task):
    stack.send_all([*running(task), command("finish", task, try_number=1, state="success")])
    assert "nothing to cancel" in stack.cli("cancel", str(task)).stderr
    assert stack.client.task(task).state == "success"


def test_run_can_exit_with_its_last_try_s_status(stack, task, tmp_path):
    arguments = ["run", str(task), "--exit-status", "--retries", "1", "--retry-delay", "0", "--cwd", tmp_path]
    job = ["--env", "BASE=22", "--", "sh", "-c", "pwd; exit $((BASE + ATTEMPTLOG_TRY_NUMBER))"]
    done, again = stack.cli(*arguments, *job), stack.cli(*arguments, *job)
    assert (done.returncode, done.stdout) == (24, f"{tmp_path}\n" * 2)
    assert (again.returncode, again.stdout) == (24, "")


def test_workers_are_listed_and_a_task_says_why_none_takes_it(stack, task, script, start_worker, tmp_path):
    queue, job = task.run_id, script(until_there(tmp_path / "end"))
    name = start_worker(stack, concurrency=2, queues=[queue]).executor.name
    submit(stack, task, [job], queue=queue)
    stack.wait_for(task, "running")
    [listed] = [it for it in json.loads(stack.cli("workers", "-o", "json").stdout) if it["name"] == name]
    assert (listed["queues"], listed["slots"], [it["task"]["run_id"] for it in listed["tasks"]]) == (
        [queue],
        2,
        [queue],
    )
    assert [line for line in stack.cli("workers").stdout.splitlines() if name in line and "1/2" in line]

    reasons = {
        "no worker serves its queue 'gpu'": ("gpu", {"argv": [job]}),
        f"on {name}, no --allow pattern admits its command": (queue, {"argv": ["/bin/other"]}),
        "no --allow-env pattern admits its variable DAY": (queue, {"argv": [job], "env": {"DAY": "1"}}),
        "does not understand its run: Expected `array`": (queue, {"argv": job}),
    }
    for number, (reason, (its_queue, run)) in enumerate(reasons.items()):
        stack.send(command("register", stuck := replace(task, map_index=number), run=run, queue=its_queue))
        stack.wait_for(stuck, "scheduled")
        assert reason in stack.client.describe(stuck).waiting_for
        assert number or reason in stack.cli("show", str(stuck)).stdout
        stack.send(command("mark", stuck, state="removed"))
    (tmp_path / "end").touch()
    stack.wait_for(task, "success")
