"""The time as the log has it. That is this machine's time, unless the log is a test stack's and its clock was moved.

No setting or flag moves the clock. Only `Stack` makes the file that does, and only for a stream that it created.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

_followed: Path | None = None


class Move(msgspec.Struct, frozen=True):
    """From these offsets of the commands on, one for each partition, log times are later by so much more."""

    stream_id: str
    offsets: list[int]
    milliseconds: int


def clock_file(data: Path) -> Path:
    return data / "test-clock.json"


def read_moves(file: Path) -> list[Move]:
    return msgspec.json.decode(file.read_bytes(), type=list[Move])


def seconds_ahead(file: Path | None) -> float:
    return sum(move.milliseconds for move in read_moves(file)) / 1000 if file is not None and file.exists() else 0.0


def follow(data: Path | None) -> None:
    """Makes `now` and `ahead` in this process those of the stream that uses this data folder."""
    global _followed
    _followed = clock_file(data) if data is not None and clock_file(data).exists() else None


def now() -> datetime:
    """For whatever is compared with a log time."""
    return datetime.now(UTC) + timedelta(seconds=ahead())


def ahead() -> float:
    """By how many seconds the clock was moved."""
    return seconds_ahead(_followed)
