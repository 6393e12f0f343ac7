"""The store gives the right answer or fails. It never gives a wrong one."""

import random
import sqlite3
import tracemalloc
from contextlib import closing, suppress
from dataclasses import replace
from uuid import UUID

import pytest

from attemptlog import Task
from attemptlog.state import store as store_module
from attemptlog.state.cache_file import DiskFailed, StoreDamaged, StoreFailed
from attemptlog.state.sequencer import Progress
from attemptlog.state.store import DiskStore
from attemptlog_events.events import ValuesDeleted
from tests.support.commands import command, retried_then_cleared
from tests.writer.disks import fill_disk, settle_all

TASKS = [Task("etl", "r1", f"t{number}") for number in range(30)]
KEY = TASKS[7].key
GENESIS = Progress.genesis(0)


@pytest.fixture
def path(tmp_path):
    with closing(DiskStore(tmp_path / "0.db")) as store:
        for task in TASKS:
            *history, last = retried_then_cleared(task)
            value = command("put-value", task, try_number=3, key="k", value=1)
            *_, done = settle_all(store, [*history, value, last])
            lock = {"lock": task.task_id, "limit": 1, "attempt_id": str(done.live.attempt_id), "dispatch": 1}
            assert settle_all(store, [command("acquire", task, **lock)])[0].outcome == "applied"
        store.commit(GENESIS)
    return tmp_path / "0.db"


def questions(store, archived):
    yield store.saved
    for task in TASKS:
        yield lambda task=task: store.get(task.key)
        yield lambda task=task: store.has_archived(task.key, 2)
        yield lambda task=task: store.slots(task.task_id)
    for key, _, attempt_id, _ in archived:
        yield lambda key=key, attempt_id=attempt_id: store.archived_try(key, UUID(bytes=attempt_id))
    yield lambda: sorted(row for _, rows in store.committed_rows() for row in map(repr, rows))


def test_no_flipped_bit_or_zeroed_page_gives_a_wrong_answer(path):
    with closing(DiskStore(path)) as store:
        archived = [row for table, rows in store.committed_rows() if table == "archive" for row in rows]
        right = [ask() for ask in questions(store, archived)]
    whole, dice, noticed = path.read_bytes(), random.Random(1), 0
    used = [at for at, byte in enumerate(whole) if byte]
    harms = [(at, bytes(4096)) for at in range(0, len(whole), 4096)]
    harms += [(at, bytes([whole[at] ^ 1 << dice.randrange(8)])) for at in dice.sample(used, 150)]
    for at, harm in harms:
        path.write_bytes(whole[:at] + harm + whole[at + len(harm) :])
        with closing(DiskStore(path)) as store:
            try:
                # A file that has lost its summary claims nothing, and its rows fail their seals.
                if store.saved() is not None:
                    for ask, answer in zip(questions(store, archived), right, strict=True):
                        assert ask() == answer, f"after damage at byte {at}"
            except StoreDamaged:
                noticed += 1
    assert noticed > len(harms) * 0.8


@pytest.mark.parametrize(
    ("damage", "ask"),
    [
        ("DELETE FROM task WHERE key=:key", lambda store: store.get(KEY)),
        ("UPDATE task SET key=upper(key) WHERE key=:key", lambda store: store.get(KEY)),
        ("DELETE FROM archive WHERE key=:key AND try_number=1", lambda store: store.has_archived(KEY, 1)),
        ("DELETE FROM slot WHERE key='t7'", lambda store: store.slots("t7")),
        ("DELETE FROM seal", lambda store: store.get(KEY)),
        ("DELETE FROM summary", lambda store: store.get(KEY)),
        ("DELETE FROM value WHERE key=:key", lambda store: list(store.committed_rows())),
        (
            "UPDATE value SET kind='xcon' WHERE key=:key",
            lambda store: store.change_value(KEY, ValuesDeleted(try_number=3, kind="xcom", key=None)),
        ),
    ],
)
def test_a_lost_row_is_not_taken_for_an_absent_one(path, damage, ask):
    with closing(sqlite3.connect(path)) as other, other:
        assert other.execute(damage, {"key": KEY}).rowcount
    with closing(DiskStore(path)) as store:
        with pytest.raises(StoreDamaged):
            ask(store)
        for use in (lambda: store.get(TASKS[0].key), lambda: store.commit(GENESIS), store.roll_back):
            with pytest.raises(StoreDamaged):
                use()


def test_no_page_whose_write_was_lost_gives_an_earlier_state(path):
    earlier = path.read_bytes()
    with closing(DiskStore(path)) as store:
        added = replace(TASKS[0], task_id="added")
        settle_all(store, [command("clear", TASKS[7]), command("register", added)])
        store.commit(Progress.genesis(1))
    later, noticed = path.read_bytes(), 0
    for at in range(0, len(earlier), 4096):
        path.write_bytes(later[:at] + earlier[at : at + 4096] + later[at + 4096 :])
        with closing(DiskStore(path)) as store:
            with suppress(StoreDamaged):
                is_later = store.saved().progress != GENESIS
                assert store.get(KEY).try_number == 3 + is_later
                assert (store.get(added.key) is not None) == store.has_archived(KEY, 3) == is_later
            noticed += store.file.failure is not None
    assert noticed >= 4


def test_after_a_full_disk_the_store_refuses_all_use_until_it_is_rolled_back(path):
    with closing(DiskStore(path)) as store:
        settle_all(store, [command("clear", TASKS[7])])
        settle_all(store, [command("register", task, run={"argv": ["x" * 9000]}) for task in TASKS])
        fill_disk(store)
        with pytest.raises(DiskFailed, match="disk is full"):
            store.commit(Progress.genesis(1))
        for use in (lambda: store.get(KEY), lambda: store.commit(GENESIS), lambda: list(store.committed_rows())):
            with pytest.raises(StoreFailed):
                use()
        store.roll_back()
        assert (store.saved().progress, store.get(KEY).try_number) == (GENESIS, 3)


def test_memory_is_bounded_in_bytes_when_states_are_large(tmp_path):
    tasks = [replace(TASKS[0], map_index=index) for index in range(400)]
    with closing(DiskStore(tmp_path / "0.db")) as store:
        tracemalloc.start()
        try:
            for task in tasks:
                assert settle_all(store, [command("register", task, run={"argv": ["x" * 60_000]})])[0].accepted
            assert all(store.get(task.key) for task in tasks)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < 3 * store_module._CACHED_BYTES < 400 * 60_000
