import asyncio
import json
import shutil
import time
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import pytest

from attemptlog.base.errors import NotFound
from attemptlog.log import open_log
from attemptlog.tables.database import open_database
from attemptlog.task_logs.store import open_store
from attemptlog.testing.in_process import serving_in_process
from attemptlog.tools.rebuild.run import rebuild
from attemptlog.tools.trim.run import trim
from attemptlog_projections.workloads import put_workload
from tests.support.commands import command, running
from tests.tools.audit.streams import task_in
from tests.tools.trim.support import MARKER, lifetime, moment, places_with_marker

pytestmark = pytest.mark.slow

GONE, KEPT = task_in(0, "gone"), task_in(0, "kept")


def upload(stack, attempt_id):
    return stack.http.put(f"/v1/logs/{attempt_id}/1/0", content=MARKER.encode()).status_code


def logs_of(stack):
    return list((stack.folder / "logs").glob("*/*.log"))


async def leave_marks(stream):
    """Returns the UUIDs of the task's tries."""
    stack = stream.stack
    decisions = stack.send_all([*lifetime(GONE), *lifetime(KEPT, "stays")])
    attempt_ids = {it.live.attempt_id for it in decisions if it.task == GONE}
    assert [upload(stack, it) for it in attempt_ids] == [204, 204]
    refused = [command("schedule", GONE, note=MARKER), command("clear", GONE, unknown=MARKER)]
    await stream.publish([*refused, MARKER.encode()], partition=1)
    async with open_database(stream.settings) as engine, engine.begin() as connection:
        await put_workload(connection, "left", GONE, MARKER, datetime.now(UTC) + timedelta(days=1))
    return attempt_ids


async def test_no_copy_is_left_and_nothing_comes_back(new_stream, adapter):
    stream = new_stream(adapter)
    stack, settings = stream.stack, stream.settings.model_copy(update={"snapshot_every": 5})
    with serving_in_process(settings):
        attempt_ids = await leave_marks(stream)
        await stream.publish([command("forget", GONE, actor="ana")], partition=1)
        deadline = time.monotonic() + 60
        while logs_of(stack):
            assert time.monotonic() < deadline
            await asyncio.sleep(0.1)
        assert [upload(stack, it) for it in attempt_ids] == [404, 404] and not logs_of(stack)
        (told,) = stack.http.get("/v1/decisions", params=asdict(GONE)).json()["decisions"]
        assert "forgotten by ana" in told["explanation"]
        assert {"commands", "decisions"} <= await places_with_marker(settings)
        assert (await trim(settings, await moment())).tasks_erased == 1
        assert await places_with_marker(settings) == set()
        assert stack.send(command("register", task_in(1))).accepted
    assert (await stream.audit()).findings == []
    await rebuild(settings)
    with serving_in_process(settings):
        assert stack.http.get("/v1/status").is_success
        with pytest.raises(NotFound):
            stack.client.task(GONE, fresh=True)
        assert stack.client.task(KEPT, fresh=True).try_number == 2
        assert stack.send(command("register", GONE)).live.attempt_id not in attempt_ids
    assert (await stream.audit()).findings == []
    assert await places_with_marker(settings) == set()


async def test_with_no_service_running_it_clears_their_files_and_the_logs(new_stream):
    stream = await new_stream().run(lifetime(GONE), partitions=[0])
    open_store(stream.settings).write((await stream.decisions())[0].live.attempt_id, 1, 0, MARKER.encode(), last=True)
    async with open_log(stream.settings) as log:
        writers = stream.stack.folder / "writer" / log.stream_id

    def leave_as_folder(number, move):
        (folder := writers / number).mkdir(parents=True)
        (folder / "lock").touch()
        for file in stream.stack.folder.glob("writer-0.*"):
            move(file, folder / file.name.removeprefix("writer-"))

    leave_as_folder("1", shutil.copy)
    await stream.run([command("forget", GONE)], partitions=[0])
    leave_as_folder("0", shutil.move)
    assert logs_of(stream.stack)
    await trim(stream.settings, await moment())
    assert await places_with_marker(stream.settings) == set()
    assert [file.parent.name for file in writers.glob("*/0.*")] == ["0"]


def test_the_commands_preview_and_then_delete(attemptlog_embedded, tmp_path):
    stack, busy = attemptlog_embedded, task_in(1, "busy")
    stack.send_all([*lifetime(GONE), *running(busy), command("mark", busy, state="failed")])
    stack.advance(100)
    stack.send_all(lifetime(KEPT, "stays"))
    unasked = stack.cli("forget", "--older-than", "90")
    assert unasked.returncode == 2 and "gone" in unasked.stdout and "--yes" in unasked.stderr
    (decision,) = json.loads(stack.cli("forget", "--older-than", "90", "--yes", "-o", "json").stdout)
    assert (decision["task"], decision["outcome"]) == (asdict(GONE), "applied")
    history = stack.cli("history", str(GONE))
    assert history.returncode == 0 and "forgotten by test" in history.stdout
    unasked = stack.cli("trim", "--before", "now")
    assert unasked.returncode == 2 and "Would delete 32 commands" in unasked.stdout
    assert "Deleted 32 commands" in stack.cli("trim", "--before", "now", "--yes", "--save", tmp_path).stdout
    assert len(json.loads(stack.cli("replay", tmp_path, "-o", "json").stdout)) == 32
    assert json.loads(stack.cli("audit", "--saved", tmp_path, "-o", "json").stdout)["commands"] == 32
