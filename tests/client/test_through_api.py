import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from attemptlog import BadInput, Client, NotAllowed, NotFound, Settings, SyncClient, TaskView
from attemptlog.client import reading
from tests.support.commands import command, retried_then_cleared, running


@pytest.fixture
def client(embedded_stack):
    with SyncClient(url=embedded_stack.url, token=embedded_stack.token) as client:
        yield client


def test_it_reads_back_what_it_sent(client, task):
    sent = client.send_all(retried_then_cleared(task))
    live = client.task(task, fresh=True)
    assert (live.task, live.attempt_id) == (task, sent[-1].live.attempt_id)
    archived = [decision.archived.attempt_id for decision in sent if decision.archived]
    assert [it.attempt_id for it in client.tries(task)] == [*archived, live.attempt_id]
    assert [it.command_id for it in client.decisions(task)] == [it.command_id for it in sent if it.type != "heartbeat"]
    assert client.find_attempt(archived[0]).task == task
    assert client.task(task, as_of=datetime.now(UTC)).attempt_id == live.attempt_id


def test_lists_go_on_over_pages_and_stop_at_a_limit(client, task, monkeypatch):
    monkeypatch.setattr(reading, "_PAGE", 2)
    tasks = [replace(task, map_index=index) for index in range(5)]
    client.publish([command("register", each) for each in tasks])
    assert [row.task for row in client.tasks(run_id=task.run_id, fresh=True)] == tasks
    assert [row.task for row in client.tasks(3, run_id=task.run_id, state="null")] == tasks[:3]
    assert list(client.tasks(run_id=task.run_id, state=["failed", "running"])) == []


def test_logs_come_in_pieces(client, task):
    live = client.send_all(running(task))[-1].live
    client.request("PUT", f"/v1/logs/{live.attempt_id}/{live.dispatch}/0", content="héllo\n".encode())
    client.task(task, fresh=True)
    assert "".join(client.logs(task)) == "héllo\n"


def test_a_row_keeps_the_fields_of_a_later_release(client, task):
    client.send(command("register", task))
    later = client.task(task, fresh=True).to_dict() | {"colour": "green"}
    assert TaskView.model_validate(later).to_dict() == later


def test_refusals_are_errors_that_name_the_cause(client, embedded_stack, task):
    with pytest.raises(NotFound, match="is not registered"):
        client.task(task)
    with pytest.raises(BadInput, match="colour: is not a known parameter"):
        list(client.tasks(colour="green"))
    with pytest.raises(BadInput, match="give the client the Kafka brokers"):
        next(client.follow())
    with SyncClient(url=embedded_stack.url, token="wrong") as stranger, pytest.raises(NotAllowed):
        stranger.task(task)
    misled = SyncClient(url=f"{embedded_stack.url}/api", token=embedded_stack.token)
    with misled, pytest.raises(NotFound, match="no route /api/v1/tries; check ATTEMPTLOG_URL"):
        misled.task(task)


async def test_a_client_of_the_log_reads_through_the_api_that_its_settings_name(embedded_stack, task):
    async with Client(settings=embedded_stack.settings) as client:
        # The API would have named the token's subject.
        assert (await client.send(command("register", task))).actor is None
        assert (await client.task(task, fresh=True)).try_number == 0


def test_settings_that_name_only_an_api_are_enough(embedded_stack, task, tmp_path):
    with SyncClient(settings=Settings(data=tmp_path, url=embedded_stack.url, token=embedded_stack.token)) as client:
        assert client.send(command("register", task)).actor == "test"


def test_it_loads_no_server_library_and_need_not_be_closed(embedded_stack, task):
    program = f"""
import sys
from attemptlog import SyncClient, Task
client = SyncClient(url={embedded_stack.url!r}, token={embedded_stack.token!r})
client.send({{"type": "register", "task": {task!r}}})
client.task({task!r}, fresh=True)
print(sorted({{"aiokafka", "sqlalchemy", "fastapi"}} & sys.modules.keys()))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("[]\n", "")
