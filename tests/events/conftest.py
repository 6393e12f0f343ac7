from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from attemptlog_events import decode_command, ledger
from attemptlog_events.store import MemoryStore

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def after(seconds):
    return NOW + timedelta(seconds=seconds)


@pytest.fixture
def store():
    return MemoryStore()


@pytest.fixture
def send(store):
    """Decides commands at one log time, and returns the last decision."""

    def decide(*commands, at=NOW):
        return [ledger.settle(store, decode_command(msgspec.json.encode(each)), at) for each in commands][-1]

    return decide
