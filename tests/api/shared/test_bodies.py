import asyncio
import tempfile

import pytest

from attemptlog.api.shared import bodies
from attemptlog.api.shared.bodies import MAX_BODY_BYTES, receive_body
from attemptlog.api.shared.log_store import waiting_to_be_stored
from attemptlog.api.shared.spool import Spool
from attemptlog.base.aio import cancel
from attemptlog.base.errors import Unavailable

MIB = 1024 * 1024


def sending(token, size, *, ends=True):
    messages = asyncio.Queue()
    messages.put_nowait({"type": "http.request", "body": bytes(size), "more_body": True})
    if ends:
        messages.put_nowait({"type": "http.request"})
    return receive_body(messages.get, token, MAX_BODY_BYTES)


async def test_one_clients_unfinished_bodies_shut_out_neither_others_nor_its_small_requests():
    stalled = [asyncio.create_task(sending(b"greedy", MIB, ends=False)) for _ in range(32)]
    await asyncio.sleep(0)
    with pytest.raises(Unavailable, match="too many large requests"):
        await sending(b"greedy", MIB)
    assert [len(await sending(b"greedy", 100)), len(await sending(b"other", MIB))] == [100, MIB]
    await cancel(stalled)
    assert len(await sending(b"greedy", MIB)) == MIB


async def test_a_body_that_never_ends_is_given_up(monkeypatch):
    monkeypatch.setattr(bodies, "_BODY_SECONDS", 0.01)
    with pytest.raises(Unavailable, match="did not arrive"):
        await sending(b"slow", 1, ends=False)


def test_only_so_much_waits_for_the_log_store():
    for _ in range(2):
        with waiting_to_be_stored(64 * MIB), pytest.raises(Unavailable), waiting_to_be_stored(1):
            pass


def test_an_answer_that_cannot_be_spooled_is_an_outage(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    spool = Spool()
    places = [spool.add(bytes(MIB)) for _ in range(3)]
    with pytest.raises(Unavailable, match="temporary folder"):
        spool.response(places)
