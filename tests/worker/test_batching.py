"""Attempts share requests, and one attempt's trouble stays its own."""

import asyncio
import json
from dataclasses import replace

import pytest

from attemptlog import Task
from attemptlog.base.errors import Unavailable
from attemptlog.client.http import ApiClient
from attemptlog.worker.batching import Batcher
from attemptlog.worker.courier import Commands
from tests.support.commands import command
from tests.worker.support import decisions, eventually, whole_log


async def test_what_comes_while_a_list_is_on_its_way_makes_the_next_unless_it_is_given_up():
    lists, answering = asyncio.Queue(), asyncio.Event()

    async def send_all(items):
        lists.put_nowait(items)
        await answering.wait()
        return [-it for it in items]

    batcher = Batcher(send_all)
    first = asyncio.create_task(batcher.send(1))
    assert await lists.get() == [1]
    later = [asyncio.create_task(batcher.send(it)) for it in (2, 3, 4)]
    await asyncio.sleep(0)
    later.pop(1).cancel()
    # The first request still hangs.
    assert await lists.get() == [2, 4]
    answering.set()
    assert await asyncio.gather(first, *later) == [-1, -2, -4]


async def test_a_partition_that_spoils_a_list_is_kept_out_of_the_next(embedded_stack, task, proxy):
    stuck, healthy, sent = replace(task, task_id="stuck"), replace(task, task_id="healthy"), []

    def refuse_the_stuck(_, body):
        sent.append([Task(**it["task"]) for it in json.loads(body)])
        return stuck in sent[-1] and 503

    proxy.before = refuse_the_stuck
    async with ApiClient(proxy.url, embedded_stack.token, patience=0) as api:
        commands = Commands(api)
        for _ in range(2):
            sent.clear()
            both = (commands.decide(command("register", it), number) for number, it in enumerate((stuck, healthy)))
            failure, decision = await asyncio.gather(*both, return_exceptions=True)
            assert isinstance(failure, Unavailable) and decision.accepted
    assert sorted(sent, key=str) == [[healthy], [stuck]]


@pytest.mark.slow
def test_many_short_jobs_each_run_once_with_their_own_log_and_share_requests(stack, task, script, proxy, start_worker):
    tasks, claims_together = [replace(task, map_index=index) for index in range(48)], []
    run = {"argv": [script("test $((ATTEMPTLOG_MAP_INDEX % 2)) = 0 || echo $ATTEMPTLOG_MAP_INDEX")]}
    stack.send_all([it for each in tasks for it in (command("register", each, run=run), command("schedule", each))])
    stack.http.get("/v1/tasks", params={"fresh": True, "limit": 1}).raise_for_status()
    proxy.before = lambda path, body: claims_together.append(body.count(b'"type":"queue"'))
    start_worker(stack, proxy.url, concurrency=8)
    for each in tasks:
        stack.wait_for(each, "success", try_number=1, dispatch=1)
    assert max(claims_together) == 8
    steps = {"register", "schedule", "queue", "start", "log-digest", "finish"}
    for each in tasks[::7]:
        eventually(lambda each=each: {it["type"] for it in decisions(stack, each)} == steps)
        assert whole_log(stack, each, 1) == f"{each.map_index}\n" * (each.map_index % 2)
