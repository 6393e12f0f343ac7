"""What a batch job gets, how it is stopped, and what is kept of it."""

import itertools
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from attemptlog.log.placement import partition_of
from attemptlog.worker.host import Host
from tests.support.commands import command
from tests.worker.support import decisions, eventually, is_report, submit, until_there, whole_log

pytestmark = pytest.mark.slow


@pytest.fixture
def stack(embedded_stack):
    return embedded_stack


def errors(stack, task):
    return [it["error"] for it in stack.tries(task)]


@pytest.mark.parametrize("death", ["kill -9 $$", "exit 137"])
def test_the_log_of_a_killed_task_names_the_likely_cause(stack, task, script, start_worker, death):
    start_worker(stack)
    submit(stack, task, [script(f"printf working; {death}")])
    error = stack.wait_for(task, "failed")["error"]
    assert "lack of memory" in error
    assert whole_log(stack, task, 1) == f"working\n[attemptlog: {error}]\n"


def test_the_log_says_that_children_had_to_be_stopped(stack, task, script, start_worker, monkeypatch):
    monkeypatch.setitem(Host.forked.__wrapped__.__kwdefaults__, "linger", 0.1)
    start_worker(stack)
    submit(stack, task, [script("sleep 600 &")])
    stack.wait_for(task, "success")
    assert "stopped 1 of the task's processes" in whole_log(stack, task, 1)


def test_only_the_supervisor_can_report_its_attempt(stack, task, script, start_worker, tmp_path):
    start_worker(stack)
    submit(stack, task, [script(until_there(tmp_path / "end"))])
    stack.wait_for(task, "running")
    assert stack.send(command("finish", task, try_number=1, state="failed")).reason == "running_elsewhere"
    (tmp_path / "end").touch()
    stack.wait_for(task, "success")


def test_a_task_that_runs_too_long_fails_with_its_retries_even_if_it_then_exits_0(stack, task, script, start_worker):
    start_worker(stack)
    submit(stack, task, [script("trap 'exit 0' TERM; sleep 600 & wait")], run_timeout=0.5, retries=1, retry_delay=0)
    stack.wait_for(task, "failed", try_number=2)
    assert errors(stack, task) == ["ran longer than its run_timeout of 0.5 s"] * 2
    assert [it["stop_evidence"] for it in stack.tries(task)] == ["supervisor_ack"] * 2
    assert "run_timeout" in whole_log(stack, task, 1)


def test_a_task_that_is_cut_off_is_still_stopped_at_its_run_timeout(stack, task, script, proxy, start_worker):
    proxy.before = lambda path, body: path.endswith("/heartbeat") or is_report(path, body)
    start_worker(stack, proxy.url)
    submit(stack, task, [script("trap '' TERM; exec sleep 600")], fence=False, run_timeout=1, heartbeat_timeout=3600)
    pid = stack.wait_for(task, "running")["pid"]
    eventually(lambda: not psutil.pid_exists(pid))
    assert stack.wait_for(task)["state"] == "running"
    proxy.before = lambda path, _: False
    assert "run_timeout" in stack.wait_for(task, "failed")["error"]


def test_a_final_exit_code_is_not_retried(stack, task, script, start_worker):
    start_worker(stack)
    submit(
        stack, task, [script("exit $ATTEMPTLOG_TRY_NUMBER")], run={"final_exit_codes": [2]}, retries=5, retry_delay=0
    )
    stack.wait_for(task, "failed")
    assert errors(stack, task) == ["exited with status 1", "exited with status 2, which is not retried"]


def test_a_folder_and_a_path_of_the_publisher_s_do_not_choose_the_program(
    stack, task, script, start_worker, tmp_path, monkeypatch
):
    for folder in ("ours", "theirs"):
        (tmp_path / folder).mkdir()
        script(f'echo {folder} $DAY "$(pwd)" $PATH', f"{folder}/job-{task.run_id}")
    monkeypatch.setenv("PATH", f".:{tmp_path}/ours:/usr/bin:/bin")
    start_worker(stack, also=[f"job-{task.run_id}"], cwd=[f"{tmp_path}/*"], env=["PATH", "DAY"])
    theirs = f"{tmp_path}/theirs"
    submit(stack, task, [f"job-{task.run_id}"], run={"cwd": theirs, "env": {"PATH": theirs, "DAY": "é=1"}})
    stack.wait_for(task, "success")
    assert whole_log(stack, task, 1) == f"ours é=1 {theirs} {theirs}\n"


@pytest.mark.parametrize(("folder", "error"), [("link", "is a link to /,"), ("absent", "cannot enter the folder")])
def test_a_folder_that_is_missing_or_leads_outside_runs_nothing(
    stack, task, script, start_worker, tmp_path, folder, error
):
    (tmp_path / "link").symlink_to("/")
    start_worker(stack, cwd=[f"{tmp_path}/*"])
    submit(stack, task, [script(f"touch {tmp_path}/ran")], run={"cwd": f"{tmp_path}/{folder}"})
    assert error in stack.wait_for(task, "failed")["error"]
    assert not (tmp_path / "ran").exists()


def test_a_secret_reaches_the_task_and_neither_its_log_nor_its_result(stack, task, script, start_worker):
    start_worker(stack, secrets={"ATTEMPTLOG_DB": "hunter2"})
    job = 'printf hun; sleep 0.3; echo ter2 ${#ATTEMPTLOG_DB}; echo \\"$ATTEMPTLOG_DB\\" > $ATTEMPTLOG_RESULT_FILE'
    submit(stack, task, [script(job)])
    stack.wait_for(task, "success")
    assert (whole_log(stack, task, 1), stack.client.result(task)) == ("*** 7\n", "***")


def test_each_try_keeps_its_own_result_and_has_a_higher_fencing_token(stack, task, script, start_worker):
    start_worker(stack)
    job = """test $ATTEMPTLOG_TRY_NUMBER = 3 && exit 0
    echo "[$ATTEMPTLOG_FENCING_TOKEN, \\"$ATTEMPTLOG_RESULT_FILE\\"]" > $ATTEMPTLOG_RESULT_FILE; exit 1"""
    submit(stack, task, [script(job)], retries=2, retry_delay=0)
    last = stack.client.wait(task, timeout=60)
    (first, file), (second, _) = stack.client.result(task, 1), stack.client.result(task, 2)
    assert (last.state, 0 < first < second < last.fencing_token) == ("success", True)
    assert not stack.client.try_result(task).has_result
    assert not Path(file).parent.exists()


def test_a_bad_result_is_reported_and_the_work_is_not_repeated(stack, task, script, start_worker):
    start_worker(stack)
    submit(stack, task, [script("echo done > $ATTEMPTLOG_RESULT_FILE")], retries=1)
    error = stack.wait_for(task, "success", try_number=1)["error"]
    assert error.startswith("the result was not kept: ATTEMPTLOG_RESULT_FILE does not hold one JSON value")
    assert whole_log(stack, task, 1) == f"[attemptlog: {error}]\n"


def in_partition(task, partition, stack):
    candidates = (replace(task, task_id=str(number)) for number in itertools.count())
    return next(it for it in candidates if partition_of(it.key, stack.settings.partitions) == partition)


def test_a_worker_keeps_to_its_queues_and_takes_the_highest_priority_and_then_the_oldest(
    stack, task, script, start_worker, tmp_path
):
    job, (ours, more) = script(f"echo $ATTEMPTLOG_MAP_INDEX >> {tmp_path}/runs"), (task.run_id, f"{task.run_id}-2")
    wishes = [(ours, None), (more, 5), (None, 9), (ours, -1), (more, None), (ours, 5)]
    # Tasks of one partition and of another alternate, so that one which has just ended could hide the next.
    tasks = [in_partition(replace(task, map_index=index), index % 2, stack) for index in range(len(wishes))]
    for each, (queue, priority) in zip(tasks, wishes, strict=True):
        submit(stack, each, [job], queue=queue, priority=priority)
        stack.send(command("schedule", each))
        stack.wait_for(each, "scheduled")
    start_worker(stack, concurrency=1, queues=[ours, more])
    stack.wait_for(tasks[3], "success")
    assert (tmp_path / "runs").read_text().split() == list("15043")
    stack.send(command("mark", tasks[2], state="removed"))


@pytest.mark.parametrize("answer_is_lost", [False, True])
@pytest.mark.parametrize("admitted", [True, False])
def test_a_command_that_is_replaced_during_the_claim_is_admitted_again(
    stack, task, script, proxy, start_worker, tmp_path, admitted, answer_is_lost
):
    touch, answers = ["touch", f"{tmp_path}/new-ran"], []
    new = [script(" ".join(touch), "new")] if admitted else touch
    proxy.before = lambda _, body: b'"type":"queue"' in body and submit(stack, task, new)
    proxy.after = lambda _, body: answer_is_lost and b'"type":"queue"' in body and not answers and not answers.append(1)
    start_worker(stack, proxy.url)
    submit(stack, task, [script(f"touch {tmp_path}/old-ran", "old")])
    row = stack.wait_for(task, "success" if admitted else "failed")
    assert [it.name for it in tmp_path.glob("*-ran")] == ["new-ran"] * admitted
    assert row["run"]["argv"] == new
    assert any(it["type"] == "start" for it in decisions(stack, task)) is admitted
