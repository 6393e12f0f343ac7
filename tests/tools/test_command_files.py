import json
import re

import pytest

from attemptlog import Task
from attemptlog.base.errors import BadInput
from attemptlog.tools.replay import replay
from tests.support.commands import command, running

TASK = Task("etl", 'nightly/2026 "Q4" naïve 💥 \u2028', "load")


def decisions(tmp_path, content):
    (tmp_path / "commands").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [decision for _, decision in replay(tmp_path / "commands")]


@pytest.fixture
def commands(tmp_path):
    start = [each | {"at": "2026-01-01T10:00:00Z"} for each in running(TASK, retries=1)]
    attempt_id = decisions(tmp_path, lines(start))[-1].live.attempt_id
    return [*start, command("executor-event", TASK, attempt_id=str(attempt_id), state="failed")]


def lines(commands):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in commands)


SAVED_AS = {
    "bom": lambda commands: "\ufeff" + lines(commands),
    "files with boms joined": lambda commands: "".join("\ufeff" + lines([each]) for each in commands),
    "crlf": lambda commands: lines(commands).replace("\n", "\r\n"),
    "blank lines": lambda commands: "\n" + lines(commands).replace("\n", "\n \t\n"),
    "no last newline": lambda commands: lines(commands).rstrip("\n"),
    "array": json.dumps,
    "indented array with bom": lambda commands: "\ufeff" + json.dumps(commands, indent=2).replace("\n", "\r\n"),
    "indented objects": lambda commands: "\n".join(json.dumps(each, indent=2) for each in commands),
    "utf-16": lambda commands: lines(commands).encode("utf-16"),
    "upper-case state": lambda commands: lines(commands).replace('"failed"', '"FAILED"'),
    "upper-case uuid": lambda commands: re.sub(r'"[0-9a-f-]{36}"', lambda match: match[0].upper(), lines(commands)),
    "underscore": lambda commands: lines(commands).replace("executor-event", "executor_event"),
    "offset": lambda commands: lines(commands).replace("2026-01-01T10:00:00Z", "2026-01-01 12:00:00.000+0200"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_reads_like_the_clean_file(tmp_path, commands, form):
    clean = decisions(tmp_path, lines(commands))
    assert (clean[-1].task, clean[-1].live.state) == (TASK, "up_for_retry")
    assert decisions(tmp_path, SAVED_AS[form](commands)) == clean


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "\n" + text.replace("10:00:00Z", "10:00:00"), "line 2: at: the time has no zone"),
        (lambda text: text[:-9], "line 5: not JSON"),
        (lambda text: "[" + text.replace("\n", ",\n"), "the array is not closed"),
        (lambda text: text.encode("latin-1", "replace"), "line 1: not UTF-8"),
    ],
)
def test_an_unreadable_file_names_the_line_and_the_cause(tmp_path, commands, damage, message):
    with pytest.raises(BadInput, match=message):
        decisions(tmp_path, damage(lines(commands)))


def test_publish_checks_the_whole_file_before_sending_any_of_it(stack, task):
    bad = [
        command("register", task),
        command("register", task, logical_date="2026-01-01T00:00:00"),
        command("register", Task("etl", "nul\0", "load")),
    ]
    published = stack.cli("publish", "-", stdin=lines(bad))
    assert published.returncode == 2
    assert "line 2: logical_date: the time has no zone" in published.stderr
    assert "line 3: task.run_id: must not hold NUL" in published.stderr
    assert stack.send(command("schedule", task)).reason == "not_found"
