"""An auditor's everyday questions, with the commands called in this process."""

import csv
import io
import json
import uuid
from dataclasses import replace

import pytest

from attemptlog.cli.decisions import decisions
from attemptlog.cli.locks import locks
from attemptlog.cli.output import Format, print_csv
from attemptlog.cli.read import history, list_tasks, show
from tests.support.commands import command, running


@pytest.fixture
def rows(capsysbinary):
    def read():
        printed = capsysbinary.readouterr().out
        assert printed.startswith(b"\xef\xbb\xbf") and printed.count(b"\xef\xbb\xbf") == 1
        return list(csv.DictReader(io.StringIO(printed.decode("utf-8-sig"), newline="")))

    return read


def test_text_stays_text_in_a_spreadsheet(rows):
    guarded = ["=1+1", " +cmd", "-2", "@SUM(A1)", "\n=A1", "007", "1e5", "1/2/3", "2026-01-01", "TRUE"]
    plain = ['a, "b";=c\nd', "naïve 日本", "2026-01-01 03:00:00", "etl/1/2"]
    print_csv(["cell"], [[it] for it in (*guarded, *plain, -1, None, "\t=\x1b[2J")])
    assert [it["cell"] for it in rows()] == [*(f"'{it}" for it in guarded), *plain, "-1", "", "\\t=\\x1b[2J"]


async def test_who_cleared_what_and_what_is_still_held(embedded_stack, task, rows, capsysbinary):
    task = replace(task, dag_id=f"dag-{uuid.uuid4().hex}")
    idle, theirs = replace(task, task_id="idle"), replace(task, task_id="theirs")
    settings = embedded_stack.settings.model_copy(update={"url": embedded_stack.url})
    pair = {"id": str(uuid.uuid4()), "try_number": 1}
    sent = embedded_stack.send_all(
        [
            *running(task),
            command("register", idle),
            command("clear", task, note="=1+1"),
            command("dispatch", theirs, external=pair, command_id="workload"),
        ]
    )
    embedded_stack.send(command("observe", theirs, external=pair, state="null", action="cleared", by="alice"))
    list(embedded_stack.client.tasks(dag_id=task.dag_id, fresh=True))

    await decisions(settings, types=["Clear,mark"], dag_id=task.dag_id, output=Format.csv)
    found = {(it["task"], it["command"], it["actor"], it["note"]) for it in rows()}
    assert found == {(str(theirs), "clear", "alice", ""), (str(task), "clear", "test", "'=1+1")}
    await list_tasks(settings, dag_id=task.dag_id, held=True, output=Format.csv)
    assert [(it["task"], it["state"]) for it in rows()] == [(str(task), "restarting")]
    await show(settings, str(sent[0].live.attempt_id).upper(), output=Format.csv)
    assert [(it["task"], it["try"]) for it in rows()] == [(str(task), "1")]
    await history(settings, str(task), output=Format.csv)
    assert [it["command"] for it in rows()] == ["register", "schedule", "queue", "start", "clear"]
    await locks(settings, Format.csv)
    rows()
    await show(settings, pair["id"], output=Format.json)
    assert json.loads(capsysbinary.readouterr().out)["task_id"] == "theirs"
