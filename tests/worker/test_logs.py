"""Shipping logs."""

import asyncio
import re
import uuid

from attemptlog.base.tokens import Tokens
from attemptlog.client.http import ApiClient
from attemptlog.task_logs.store import LogStore
from attemptlog.worker.log_backlog import Budget
from attemptlog.worker.log_shipper import LogShipper
from tests.support.commands import command, running
from tests.worker.support import eventually, log_page, submit, whole_log


def stored_text(stack, attempt):
    return b"".join(LogStore(str(stack.folder / "logs")).open(attempt, 1, settled=False).blocks()).decode()


def finished_output(data):
    output = asyncio.StreamReader()
    output.feed_data(data)
    output.feed_eof()
    return output


async def unechoed(data):
    pass


def test_an_outage_neither_blocks_a_task_nor_loses_its_log(embedded_stack, task, proxy, start_worker, script):
    proxy.before = lambda path, _: path.startswith(("/v1/logs", "/v1/short-logs"))
    start_worker(embedded_stack, proxy.url)
    submit(embedded_stack, task, [script("seq 400000")])
    embedded_stack.wait_for(task, "success")
    proxy.before = lambda path, _: False
    eventually(lambda: log_page(embedded_stack, task)["text"])
    assert whole_log(embedded_stack, task, 1).split() == [str(number) for number in range(1, 400001)]


async def test_what_exceeds_the_backlog_is_counted_in_the_log(embedded_stack, proxy):
    attempt, output, echoed = uuid.uuid4(), asyncio.StreamReader(), []

    async def echo(data):
        echoed.append(len(data))
        if sum(echoed) == 1_000_000:
            proxy.mend()

    proxy.cut()
    output.feed_data(b"#" * 1_000_000)
    output.feed_eof()
    async with ApiClient(proxy.url, embedded_stack.token) as api:
        await LogShipper(api, attempt, 1, backlog=100_000).ship(output, echo)
    text = stored_text(embedded_stack, attempt)
    dropped = int(re.search(r"(\d+) bytes were dropped", text)[1])
    assert text.count("#") == 1_000_000 - dropped >= 100_000


async def test_all_attempts_together_stay_within_the_budget_and_keep_their_beginnings_and_ends(embedded_stack, proxy):
    budget, used, size = Budget(1_000_000), [], 600_000
    attempts, data = [uuid.uuid4() for _ in range(8)], b"first" + b"#" * size + b"last"

    async def echo(piece):
        used.append((len(piece), budget.used))
        if sum(length for length, _ in used) == len(data) * len(attempts):
            proxy.mend()

    proxy.cut()
    async with ApiClient(proxy.url, embedded_stack.token) as api:
        await asyncio.gather(
            *(LogShipper(api, it, 1, budget=budget).ship(finished_output(data), echo) for it in attempts)
        )
    assert max(total for _, total in used) <= 1_000_000 and budget.used == 0
    for attempt in attempts:
        text = stored_text(embedded_stack, attempt)
        assert text.startswith("first#") and text.endswith("#last")
        assert text.count("#") + sum(map(int, re.findall(r"(\d+) bytes were dropped", text))) == size


async def test_a_log_is_shipped_after_the_workers_token_has_expired(embedded_stack, task):
    tokens, output = Tokens.from_settings(embedded_stack.settings), asyncio.StreamReader()
    attempt = embedded_stack.send_all(running(task))[-1].live.attempt_id
    async with ApiClient(embedded_stack.url, tokens.mint("w", "worker", 600)) as api:
        shipping = asyncio.create_task(LogShipper(api, attempt, 1, task=task).ship(output, unechoed))
        output.feed_data(b"first ")
        await asyncio.to_thread(eventually, lambda: stored_text(embedded_stack, attempt))
        api.http.headers["Authorization"] = f"Bearer {tokens.mint('w', 'worker', -60)}"
        output.feed_data(b"second")
        output.feed_eof()
        await shipping
    assert stored_text(embedded_stack, attempt) == "first second"


async def test_a_refused_log_is_given_up_and_does_not_block_its_task(embedded_stack):
    attempt, output = uuid.uuid4(), finished_output(bytes(3_000_000))
    embedded_stack.http.put(f"/v1/logs/{attempt}/1/0?last=true", content=b"done").raise_for_status()
    async with ApiClient(embedded_stack.url, embedded_stack.token) as api:
        await (shipper := LogShipper(api, attempt, 1, backlog=100_000)).ship(output, unechoed)
    assert output.at_eof() and "has ended" in shipper.problem


def test_logs_follows_a_try_and_then_shows_it_as_the_failed_one(
    embedded_stack, task, start_worker, script, spawn, tmp_path
):
    stack = embedded_stack
    start_worker(stack)
    submit(
        stack,
        task,
        [script(f"echo one; until test -e {tmp_path}/end; do sleep 0.05; done; echo two; exit 1")],
        retries=1,
    )
    following = spawn(stack, "logs", str(task), "--follow")
    eventually(lambda: following.log_tail() == "one")
    (tmp_path / "end").touch()
    assert (following.wait(60), following.log_tail()) == (0, "one\ntwo")
    shown = stack.cli("logs", str(task))
    assert (shown.returncode, shown.stdout) == (0, "one\ntwo\n")
    assert "try 1, which failed; try 2 is up_for_retry" in shown.stderr
    stack.send(command("mark", task, state="removed"))
