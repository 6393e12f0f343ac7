import errno
import hashlib
import os
import re
import shutil
import uuid
from pathlib import Path
from unittest.mock import Mock

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from attemptlog.base.errors import Misconfigured, Unavailable
from attemptlog.task_logs.objects import Objects
from attemptlog.task_logs.store import CHUNK_BYTES, ChunkRefused, LogStore

ATTEMPT = uuid.UUID(int=1)
CAP = 4 * CHUNK_BYTES


def whole(store, dispatches=1, **options):
    return b"".join(store.open(ATTEMPT, dispatches, settled=True, **options).blocks())


def fill(store, letters, dispatch=1, skip=0, last=False):
    for number, letter in enumerate(letters, skip):
        is_last = last and number == skip + len(letters) - 1
        store.write(ATTEMPT, dispatch, number * CHUNK_BYTES, letter.encode() * CHUNK_BYTES, last=is_last)


def outline(data):
    """Each chunk as its letter, and each gap as the number of chunks that it says were dropped."""
    data = re.sub(rb"\n\[attemptlog: (\d+) bytes.*\n", lambda it: b"%d" % (int(it[1]) // CHUNK_BYTES), data)
    for letter in set(data):
        data = data.replace(bytes([letter]) * CHUNK_BYTES, bytes([letter]))
    return data.decode()


@pytest.mark.parametrize(
    ("offset", "data", "last"), [(0, b"ONE", False), (0, b"one", True), (1, b"n", False), (0, b"one more", False)]
)
def test_stored_bytes_cannot_be_replaced_even_through_another_api(store, url, offset, data, last):
    store.write(ATTEMPT, 1, 0, b"one", last=False)
    for each in (store, LogStore(url, leave_free=0)):
        with pytest.raises(ChunkRefused, match="cannot be replaced"):
            each.write(ATTEMPT, 1, offset, data, last=last)
    assert whole(store) == b"one"


def test_nothing_follows_the_last_chunk_but_it_may_be_sent_again(store):
    for _ in range(2):
        store.write(ATTEMPT, 1, 0, b"one", last=True)
    with pytest.raises(ChunkRefused, match="has ended"):
        store.write(ATTEMPT, 1, 3, b"two", last=False)
    assert whole(store) == b"one"


def test_a_log_over_its_cap_keeps_its_beginning_and_end_and_its_offsets(store, url):
    watcher = LogStore(url)
    fill(store, "ab")
    assert outline(whole(watcher)) == "ab"
    fill(store, "cdef", skip=2)
    opened = watcher.open(ATTEMPT, 1, settled=False)
    fill(store, "gh", skip=6, last=True)
    assert outline(b"".join(opened.blocks())) == "ab22"
    assert outline(whole(watcher)) == outline(whole(store)) == "ab4gh"
    assert store.open(ATTEMPT, 1, settled=False).read(7 * CHUNK_BYTES, 1).data == b"h"


def test_the_cap_is_for_all_the_dispatches_of_a_try_together(store, url):
    fill(store, "abc", last=True)
    fill(store, "d", dispatch=2)
    fill(store, "efg", dispatch=3, last=True)
    assert outline(whole(LogStore(url), 3)) == "ab3fg"
    assert outline(whole(store, 3, only=3)) == "1fg"
    assert sum(chunk.size for chunk in Objects(url).listing(ATTEMPT)) == CAP


def test_a_log_is_listed_once_and_still_shows_what_another_api_adds(store, url, monkeypatch):
    reader = LogStore(url)
    store.write(ATTEMPT, 1, 0, b"a", last=False)
    assert whole(reader) == b"a"
    monkeypatch.setattr(Objects, "listing", Mock(side_effect=AssertionError("listed again")))
    store.write(ATTEMPT, 1, 1, b"b", last=False)
    store.write(ATTEMPT, 1, 2, b"c", last=True)
    store.write(ATTEMPT, 2, 0, b"d", last=False)
    assert whole(reader, 2) == whole(reader, 2) == b"abcd"


def test_a_digest_covers_one_dispatch_and_a_deletion_shows_in_every_api(store, url):
    other = LogStore(url)
    store.write(ATTEMPT, 1, 0, b"one", last=True)
    store.write(ATTEMPT, 2, 0, b"t\xff", last=False)
    store.write(ATTEMPT, 2, 2, b"o", last=True)
    assert other.digest(ATTEMPT, 2) == (hashlib.sha256(b"t\xffo").hexdigest(), 3)
    for _ in range(2):
        store.delete(ATTEMPT)
    assert whole(other, 2) == whole(store, 2) == b""


class Buckets(MemoryFileSystem):
    """Names paths as S3 does: the first part is the bucket."""

    protocol = "buckets"

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("buckets://").strip("/")


def test_a_missing_bucket_is_no_empty_log():
    fsspec.register_implementation("buckets", Buckets, clobber=True)
    bucket = uuid.uuid4().hex
    store = LogStore(f"buckets://{bucket}/logs")
    with pytest.raises(Misconfigured, match=f"the bucket '{bucket}' does not exist"):
        whole(store)
    Buckets().pipe_file(f"{bucket}/other", b"")
    assert whole(store) == b""


def test_a_folder_leaves_room_on_its_disk_and_one_try_gets_a_share_of_it(tmp_path, monkeypatch):
    usage = Mock(total=10 * CAP, free=5 * CAP)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    store = LogStore(str(tmp_path))
    fill(store, "abcdef")
    usage.free = usage.total // 4
    with pytest.raises(Unavailable, match="under 10 MiB free"):
        fill(store, "g", skip=6)
    assert outline(whole(store)) == "ab2ef"


def test_neither_a_failed_write_nor_a_killed_one_leaves_a_draft(tmp_path, monkeypatch):
    def disk_fills(path, data):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    abandoned = tmp_path / ".drafts" / "old.draft"
    abandoned.parent.mkdir()
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    monkeypatch.setattr(Path, "write_bytes", disk_fills)
    with pytest.raises(Unavailable, match="No space left"):
        LogStore(str(tmp_path), leave_free=0).write(ATTEMPT, 1, 0, b"one", last=False)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
