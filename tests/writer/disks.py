"""Filling a store, and the disk under it."""

import json
from datetime import UTC, datetime

from attemptlog_events import ledger
from attemptlog_events.decoding import decode_command


def settle_all(store, commands):
    now = datetime(2026, 1, 1, tzinfo=UTC)
    return [ledger.settle(store, decode_command(json.dumps(each).encode()), now) for each in commands]


def fill_disk(store):
    """Until the file is opened again it cannot grow, and SQLite reports that as it does a full disk."""
    with store.file as connection:
        connection.execute("PRAGMA max_page_count = 1")
