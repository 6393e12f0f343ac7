"""Storing, shipping and reading logs."""

import asyncio
import re
import uuid
from dataclasses import asdict, replace

import pytest

from attemptlog.base.tokens import Tokens
from attemptlog.client.http import ApiClient
from attemptlog.task_logs.reading import PAGE_BYTES, read_log
from attemptlog.task_logs.store import CHUNK_BYTES, LogStore
from attemptlog.worker.log_shipper import LogShipper
from tests.support.commands import command, running
from tests.worker.support import eventually, log_page, submit, whole_log

ATTEMPT = uuid.UUID(int=1)


@pytest.fixture(params=["folder", "object store"])
def store(request, tmp_path):
    return LogStore(str(tmp_path) if request.param == "folder" else f"memory://{uuid.uuid4().hex}")


def read(store, offset=0, ended=True, settled=False):
    return tuple(read_log(store, ATTEMPT, offset, ended=ended, settled=settled))


def test_a_character_is_never_split(store):
    euro = "€".encode()
    for _ in range(2):
        store.write(ATTEMPT, 1, 0, b"a" + euro[:2], last=False)
    assert read(store) == ("a", 1, False)
    store.write(ATTEMPT, 1, 3, euro[2:] + b"b\xff\xe2", last=True)
    assert read(store, 1) == ("€b\ufffd\ufffd", 7, True)
    assert read(store, -5) == ("b\ufffd\ufffd", 7, True)
    assert read(store, -100)[0] == "a€b\ufffd\ufffd"


def test_a_page_is_bounded(store):
    store.write(ATTEMPT, 1, 0, ("€" * 100_000).encode(), last=True)
    first, offset, complete = read(store)
    assert offset <= PAGE_BYTES and not complete
    assert first + read(store, offset)[0] == "€" * 100_000


def test_a_later_dispatch_waits_for_the_end_of_the_earlier_one(store):
    store.write(ATTEMPT, 1, 0, b"one ", last=False)
    store.write(ATTEMPT, 2, 0, b"three", last=True)
    assert read(store) == ("one ", 4, False)
    assert read(store, settled=True) == ("one three", 9, True)
    store.write(ATTEMPT, 1, 4, b"two ", last=True)
    assert read(store, 4) == ("two three", 13, True)
    assert read(store, 4, ended=False) == ("two three", 13, False)


def test_the_route_tells_an_empty_log_from_an_unknown_one(embedded_stack, task):
    stack = embedded_stack
    attempt = stack.send_all(running(task))[-1].live.attempt_id
    assert log_page(stack, task) == {"try_number": 1, "text": "", "next_offset": 0, "complete": False}
    for query in (
        asdict(task) | {"try_number": 2},
        asdict(task) | {"try_number": 0},
        asdict(replace(task, task_id="x")),
    ):
        assert stack.http.get("/v1/logs", params=query).status_code == 404
    reader = {"Authorization": f"Bearer {Tokens.from_settings(stack.settings).mint('r', 'read', 60)}"}
    assert stack.http.put(f"/v1/logs/{attempt}/1/0", content=b"x", headers=reader).status_code == 403
    assert stack.http.put(f"/v1/logs/{attempt}/1/0", content=bytes(CHUNK_BYTES + 1)).status_code == 413
    stack.send(command("finish", task, try_number=1, state="success"))
    assert log_page(stack, task) == {"try_number": 1, "text": "", "next_offset": 0, "complete": True}


def test_an_outage_neither_blocks_a_task_nor_loses_its_log(embedded_stack, task, proxy, start_worker, script):
    proxy.before = lambda path, _: path.startswith("/v1/logs")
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
    text = read_log(LogStore(str(embedded_stack.folder / "logs")), attempt, 0, ended=True, settled=False).text
    dropped = int(re.search(r"(\d+) bytes were dropped", text)[1])
    assert text.count("#") == 1_000_000 - dropped >= 100_000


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
