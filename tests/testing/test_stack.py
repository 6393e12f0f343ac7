import asyncio
import shutil
from dataclasses import replace
from datetime import timedelta

import pytest

from attemptlog import AttemptlogError, BadInput
from attemptlog.base.clock import clock_file
from attemptlog.base.errors import Misconfigured
from attemptlog.log import create_log, open_log
from attemptlog.log.interface import Message
from attemptlog.testing import Stack
from attemptlog.tools.replay import replay
from attemptlog_events.vocabulary import STATES
from tests.support.commands import command

DAY = 86400


@pytest.mark.slow
def test_a_moved_clock_brings_retries_and_timeouts_and_the_stream_still_replays(new_stack, adapter, task):
    stack, silent = new_stack(adapter), replace(task, task_id="silent")
    services = stack.serve()
    stack.bring(task, "up_for_retry", retry_delay=DAY, run={"argv": ["true"]})
    stack.bring(silent, "running", heartbeat_timeout=2 * DAY)
    stack.advance(DAY - 3600)
    early = stack.send(command("schedule", task))
    assert early.reason == "not_due"
    assert timedelta(0) <= stack.now() - early.at < timedelta(hours=1)
    stack.advance(3600)
    stack.wait_for(task, "scheduled", try_number=2)
    assert stack.send(command("heartbeat-timeout", silent)).reason == "not_due"
    stack.advance(DAY)
    stack.wait_for(silent, "failed", stop_evidence="presumed")

    services.stop()
    audit = stack.cli("audit")
    assert audit.returncode == 0, audit.stdout + audit.stderr
    (exported := stack.folder / "export.jsonl").write_text(stack.cli("export").stdout)
    last = {decision.task: decision.live.state for _, decision in replay(exported, print)}
    assert last == {task: "scheduled", silent: "failed"}


async def test_only_the_clock_of_a_stream_that_a_stack_made_can_move(new_stack, tmp_path):
    tested = new_stack("embedded")
    with pytest.raises(BadInput, match="forward only"):
        tested.advance(-1)
    tested.advance(1)
    real = tested.settings.model_copy(update={"data": tmp_path})
    await create_log(real)
    with Stack(tmp_path) as over_real, pytest.raises(BadInput, match="that a Stack created"):
        over_real.advance(1)
    shutil.copy(clock_file(tested.folder), tmp_path)
    with pytest.raises(Misconfigured, match="not of this stream"):
        await open_log(real).__aenter__()


@pytest.mark.parametrize("state", [None, *STATES])
def test_a_task_is_brought_to_any_state(embedded_stack, task, state):
    assert embedded_stack.bring(task, state)["state"] == state


def test_a_task_is_brought_further_but_never_back_or_early(embedded_stack, task):
    embedded_stack.bring(task, "running", retries=1, locks={task.run_id: 1})
    with pytest.raises(AttemptlogError, match="from running to queued"):
        embedded_stack.bring(task, "queued")
    assert embedded_stack.bring(task, "up_for_retry")["try_number"] == 2
    with pytest.raises(AttemptlogError, match="not due until"):
        embedded_stack.bring(task, "success")
    with pytest.raises(BadInput, match="'done' is not a state"):
        embedded_stack.bring(task, "done")


def test_a_wait_that_fails_shows_the_commands_that_went_wrong(attemptlog_embedded, task):
    stack = attemptlog_embedded

    async def publish_nonsense():
        async with open_log(stack.settings) as log:
            for partition in range(log.partitions):
                await log.append("commands", partition, [Message(b"{not json")])

    asyncio.run(publish_nonsense())
    stack.send_all([command("register", task), command("queue", task), command("queue", replace(task, task_id="lod"))])
    stack.http.post("/v1/commands", json=command("register", task, retrys=1))
    with pytest.raises(TimeoutError) as failure:
        stack.wait_for(task, "queued", timeout=0)
    for shown in (f"queue for {task}: invalid_state", "retrys", "/lod: not_found", "a command for no task: invalid"):
        assert shown in str(failure.value)
