"""A partition's head as text, `PARTITION:SEQUENCE:HASH`, and reading earlier ones back."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from attemptlog.base.errors import BadInput
from attemptlog.tools.command_file import source_name
from attemptlog.tools.text_files import open_text
from attemptlog_events.chain import Checkpoint

_HEAD = re.compile(r"(?<![\w:])(\d{1,4}):(\d{1,18}):([0-9a-fA-F]{64})(?!\w)", re.ASCII)
_MEANT_AS_HEAD = re.compile(r"(?<![\w:])\d+:\d+:(?:[0-9a-fA-F]{8}|\w{16})\w*", re.ASCII)
_HEADING = re.compile(r"partition\s+records\b", re.IGNORECASE)
_NOT_SPACE = re.compile(r"[^\s\ufeff]")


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
    """Each item is a head, or a file that holds some: an earlier report in any format, a bundle or a list."""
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
    try:
        with open_text(path) as file:
            text = file.read().strip()
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise BadInput(
            f"--since-head: {path} is neither PARTITION:SEQUENCE:HASH nor a readable file: {reason}"
        ) from None
    try:
        texts = list(_in_json(text) if text.startswith(("{", "[")) else _in_text(text))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"--since-head: {source_name(path)} is damaged: {error}") from None
    if not texts:
        raise BadInput(f"--since-head: {source_name(path)} holds no head of the form PARTITION:SEQUENCE:HASH")
    return texts


def _in_json(text: str) -> Iterator[str]:
    """Of one document, or of several that were appended to one file."""
    position = 0
    while (found := _NOT_SPACE.search(text, position)) is not None:
        document, position = json.JSONDecoder().raw_decode(text, found.start())
        yield from _in_document(document)


def _in_document(document: object) -> Iterator[str]:
    match document:
        case str(head) | {"head": str(head)}:
            yield head
        case {"kind": "snapshot" | "decided" | "signature"}:
            # The lines of an evidence bundle that follow its header.
            pass
        case list(items) | {"partitions": list(items)}:
            for item in items:
                yield from _in_document(item)
        case _:
            raise ValueError("it holds something that is neither a report nor a head")


def _in_text(text: str) -> Iterator[str]:
    """The end of a report is passed over. It has users' text, which could look like a head but never begins a line."""
    part = "list"
    for line in text.splitlines():
        if line.startswith("{"):
            raise ValueError("it mixes text with JSON")
        if _HEADING.match(line):
            part = "table"
        elif line.startswith("Presumed stops"):
            part = "end"
        elif part != "end" or _MEANT_AS_HEAD.match(line):
            yield from _MEANT_AS_HEAD.findall(line)
    if part == "table":
        raise ValueError("the report in it is cut short")
