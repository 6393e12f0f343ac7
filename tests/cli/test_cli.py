import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from attemptlog import Settings
from attemptlog.base.errors import BadInput
from attemptlog.base.settings import write_env_file
from attemptlog.cli.options import parse_task
from attemptlog.launcher import free_port
from attemptlog.tables.database import open_database
from tests.support.commands import command, retried_then_cleared, running


@pytest.fixture
def stack(embedded_stack):
    return embedded_stack


def path(task):
    return f"{task.dag_id}/{task.run_id}/{task.task_id}"


def printed(result, status=0):
    assert result.returncode == status, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_reading_shows_users_text_as_text(stack, task):
    task = replace(task, run_id=f"{task.run_id}/[bold]\x1b[2J")
    stack.send_all(retried_then_cleared(task))
    for arguments in (["list", "--run-id", task.run_id], ["show", path(task)]):
        shown = stack.cli(*arguments).stdout
        assert "[bold]\\x1b[2J" in shown
        assert "\x1b" not in shown
        assert "success" in shown
    assert [it["try_number"] for it in printed(stack.cli("show", path(task), "-o", "jsonl"))[0]["tries"]] == [1, 2, 3]


def test_clear_mark_and_resume_one_task(stack, task):
    stack.send_all([*running(task), command("finish", task, try_number=1, state="deferred")])
    (resumed,) = printed(stack.cli("resume", path(task), "--event", '{"a": 1}', "-o", "jsonl"))
    assert resumed["events"][0]["payload"] == {"a": 1}
    (marked,) = printed(stack.cli("mark", path(task), "FAILED", "--note", "why", "-o", "jsonl"))
    assert (marked["live"]["state"], marked["note"], marked["actor"]) == ("failed", "why", "test")
    assert printed(stack.cli("clear", path(task), "--try", "2", "-o", "jsonl"), 1)[0]["reason"] == "not_found"


def test_many_tasks_need_yes_and_a_dry_run_changes_nothing(stack, task):
    tasks = [replace(task, map_index=index) for index in range(3)]
    for each, state in zip(tasks, ("failed", "failed", "success"), strict=True):
        stack.send_all([*running(each), command("finish", each, try_number=1, state=state)])
    clear = ["clear", "--run-id", task.run_id, "--state", "failed", "-o", "jsonl"]
    assert [row["map_index"] for row in printed(stack.cli(*clear, "--dry-run"))] == [0, 1]
    unasked = stack.cli(*clear)
    assert (unasked.returncode, "2 tasks match" in unasked.stderr) == (2, True)
    assert [it["live"]["try_number"] for it in printed(stack.cli(*clear, "--yes"))] == [2, 2]
    assert [len(stack.tries(each)) for each in tasks] == [2, 2, 1]


def test_publish_finds_the_task_of_an_attempt_id(attemptlog_stack, task):
    attempt_id = attemptlog_stack.send_all(running(task))[-1].live.attempt_id
    line = json.dumps({"type": "finish", "attempt_id": str(attempt_id).upper(), "state": "success"})
    (decision,) = printed(attemptlog_stack.cli("publish", "-", "--wait", "-o", "jsonl", stdin=line))
    assert (decision["task"]["run_id"], decision["live"]["state"]) == (task.run_id, "success")


def test_status_names_each_partitions_owners(attemptlog_stack):
    partitions = printed(attemptlog_stack.cli("status", "-o", "jsonl"))
    assert [it["partition"] for it in partitions] == list(range(12))
    assert all(it["writer"] and it["projector"] for it in partitions)


def test_exit_statuses(stack, task):
    read_only = stack.cli("token", "--scope", "read").stdout.strip()
    for arguments, status, message in (
        (["show", path(task)], 1, "is not registered"),
        (["--token", read_only, "clear", path(task)], 1, "scope"),
        (["show", "etl/load"], 2, "dag_id/run_id/task_id"),
        (["replay", "no-such-file"], 2, "cannot read no-such-file"),
        (["list", "--url", f"http://127.0.0.1:{free_port()}"], 3, "cannot reach"),
    ):
        result = stack.cli(*arguments)
        assert (result.returncode, result.stdout) == (status, ""), result.stderr
        assert message in result.stderr


def test_flags_override_variables_which_override_the_file(tmp_path, monkeypatch):
    (tmp_path / "env").write_text("\ufeffATTEMPTLOG_URL=file\r\nATTEMPTLOG_PREFIX=file\r\nATTEMPTLOG_HOST=file\r\n")
    monkeypatch.setenv("ATTEMPTLOG_DATA", str(tmp_path))
    monkeypatch.setenv("ATTEMPTLOG_URL", "variable")
    monkeypatch.setenv("ATTEMPTLOG_PREFIX", "variable")
    settings = Settings.load(url="flag", host=None)
    assert (settings.url, settings.prefix, settings.host) == ("flag", "variable", "file")
    with pytest.raises(BadInput, match="ATTEMPTLOG_DATABASE_SCHEMA"):
        Settings.load(database_schema='x"; DROP TABLE y')


def test_a_mapped_task_may_be_named_as_it_is_printed(task):
    mapped = replace(task, map_index=3)
    assert parse_task(str(mapped)) == parse_task(path(task), 3) == mapped
    assert parse_task(str(mapped), -1) == replace(task, task_id="load[3]")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_named():
    with Path("/dev/full").open("w") as full:
        argv = [sys.executable, "-m", "attemptlog", "schema", "commands"]
        done = subprocess.run(argv, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n"), "No space left" in done.stderr) == (2, 1, True)


async def test_a_copied_data_folder_never_uses_the_originals_tables(tmp_path):
    original, copy = Settings(data=tmp_path / "original"), tmp_path / "copy"
    original.data.mkdir()
    original.embedded_log.touch()
    write_env_file(original.data, {"ATTEMPTLOG_DATABASE_URL": original.embedded_database_url})
    shutil.copytree(original.data, copy)
    assert Settings.load(data=copy).sqlite_file == copy / "tables.db"
    with pytest.raises(BadInput, match="belongs to another data folder"):
        async with open_database(Settings.load(data=copy, database_url=original.embedded_database_url)):
            pass
