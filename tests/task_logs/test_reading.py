import uuid

import pytest

from attemptlog.task_logs.reading import PAGE_BYTES, read_before, read_from
from attemptlog.task_logs.search import search
from attemptlog.task_logs.store import CHUNK_BYTES

ATTEMPT = uuid.UUID(int=1)


def read(store, offset=0, ended=True, settled=False):
    stretch = read_from(store.open(ATTEMPT, 2, settled=settled), offset, ended=ended)
    return stretch.text, stretch.next_offset, stretch.complete


def stored(store, data, chunk_bytes=CHUNK_BYTES):
    for offset in range(0, len(data), chunk_bytes):
        store.write(ATTEMPT, 1, offset, data[offset : offset + chunk_bytes], last=offset + chunk_bytes >= len(data))
    return store.open(ATTEMPT, 1, settled=False)


def all_found(log, text, limit=1000, seconds=0):
    lines, offset = [], 0
    while offset is not None:
        page, offset = search(log, text, offset, limit, seconds)
        assert len(page) <= limit
        lines += page
    return lines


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


def test_a_gap_is_read_as_a_note_in_both_directions_and_is_not_searched(store):
    store.write(ATTEMPT, 1, 0, b"first\n\xe2", last=False)
    store.write(ATTEMPT, 1, 1007, b"last bytes\n", last=True)
    log = store.open(ATTEMPT, 1, settled=False)
    forwards = [read_from(log, offset, ended=True) for offset in (0, 7, 1007)]
    assert [read_before(log, end, 64, ended=True) for end in (7, 1007, None)] == forwards
    assert [(it.offset, it.next_offset, it.complete) for it in forwards] == [
        (0, 7, False),
        (7, 1007, False),
        (1007, 1018, True),
    ]
    assert "1000 bytes were dropped" in forwards[1].text
    assert all_found(log, "bytes") == [(1007, "last bytes")]


@pytest.mark.parametrize(("chunk_bytes", "limit"), [(7, 4096), (1000, 100)])
def test_reading_backwards_gives_every_line_once_and_whole(store, chunk_bytes, limit):
    data = "".join(f"line {number} €\n" for number in range(200)).encode()
    log, pages, end = stored(store, data, chunk_bytes), [], None
    while end != 0:
        page = read_before(log, end, limit, ended=True)
        assert page.text.startswith("line") and page.text.encode() == data[page.offset : end]
        pages, end = [page.text, *pages], page.offset
    assert len(pages) > 1 and "".join(pages).encode() == data


def test_a_line_longer_than_the_page_is_split_between_characters(store):
    page = read_before(stored(store, ("€" * 100).encode()), None, 16, ended=True)
    assert (page.text, page.offset) == ("€" * 5, 285)


def test_a_search_finds_each_line_once_wherever_the_chunks_and_pages_end(store):
    lines = [
        f"{number} {'ÉRROR (a.b) érror (a.b)' if number % 997 == 0 else 'érror (axb)'}" for number in range(150_000)
    ]
    data = "\n".join(lines).encode()
    found = all_found(stored(store, data), "érror (A.b", limit=7)
    assert [line.text for line in found] == lines[::997]
    assert all(data.startswith(line.text.encode(), line.offset) for line in found)


def test_a_search_finds_a_match_across_the_blocks_of_an_endless_line(store):
    data = b"." * (CHUNK_BYTES - 3) + b"needle" + b"." * CHUNK_BYTES
    log = stored(store, data)
    assert search(log, "absent", 0, 10, seconds=0).next_offset < len(data)
    [line] = all_found(log, "needle")
    assert "needle" in line.text and len(line.text) <= 2000 and data.startswith(line.text.encode(), line.offset)


def test_a_search_finds_text_as_it_is_seen_across_colour_codes(store):
    lines = ["\x1b[1m\x1b[31mERROR\x1b[m\x1b[K: disk full", "error: none", "error: disk", "\x1b[0m" * 100_000]
    log = stored(store, "\n".join(lines).encode())
    assert [line.text for line in all_found(log, "Error: disk")] == [lines[0], lines[2]]
    assert all_found(log, "mx") == []
