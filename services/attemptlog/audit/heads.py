"""A partition's head as text, `PARTITION:SEQUENCE:HASH`, and reading earlier ones back."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from attemptlog.command_file import open_text, source_name
from attemptlog.errors import BadInput
from attemptlog_events.chain import Checkpoint

_HEAD = re.compile(r"(?<![\w:])(\d{1,4}):(\d{1,18}):([0-9a-fA-F]{64})(?!\w)", re.ASCII)
_MEANT_AS_HEAD = re.compile(r"(?<![\w:])\d+:\d+:[0-9a-fA-F]{8}\w*", re.ASCII)


class Head(NamedTuple):
    partition: int
    sequence: int
    hash: str

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Head":
        return cls(checkpoint.partition, checkpoint.sequence, checkpoint.hash)

    def __str__(self) -> str:
        return f"{self.partition}:{self.sequence}:{self.hash}"


def read_heads(given: Iterable[str]) -> list[Head]:
    """Each item is a head, or a file that holds some: an earlier report in any format, or a list."""
    heads: set[Head] = set()
    for item in given:
        texts = [item.strip()] if re.match(r"\s*\d+:\d+:", item) else _heads_in(Path(item))
        heads.update(map(_parse, texts))
    return sorted(heads)


def _parse(text: str) -> Head:
    if (match := _HEAD.fullmatch(text)) is None:
        raise BadInput(f"--since-head: {text!r} is not PARTITION:SEQUENCE:HASH with a hash of 64 hexadecimal digits")
    return Head(int(match[1]), int(match[2]), match[3].lower())


def _heads_in(path: Path) -> list[str]:
    texts: list[str] = []
    try:
        with open_text(path) as file:
            for line in file:
                # What follows in a report is users' text, which could look like a head.
                before, marker, _ = re.sub("[Pp]resumed[ _]stops", "\0", line).partition("\0")
                texts += _MEANT_AS_HEAD.findall(before)
                if marker:
                    break
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise BadInput(
            f"--since-head: {path} is neither PARTITION:SEQUENCE:HASH nor a readable file: {reason}"
        ) from None
    if not texts:
        raise BadInput(f"--since-head: {source_name(path)} holds no head of the form PARTITION:SEQUENCE:HASH")
    return texts
