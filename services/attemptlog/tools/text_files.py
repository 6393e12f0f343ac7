"""Opening a file that a person saved."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def open_text(path: Path, newline: str | None = None) -> Iterator[io.TextIOWrapper]:
    """In UTF-8, UTF-16 or UTF-32. Bytes that are not UTF-8 become surrogates, so that a reader can name their line."""
    with open(sys.stdin.fileno(), "rb", closefd=False) if str(path) == "-" else path.open("rb") as raw:
        yield io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)), errors="surrogateescape", newline=newline)
