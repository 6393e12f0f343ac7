"""Saved records in a folder or an object store.

A file holds a run of one partition's offsets, and is named `STREAM-PARTITION-START-STOP.jsonl.gz`.
"""

import gzip
import hashlib
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import NamedTuple, Self

import msgspec
from fsspec.core import url_to_fs
from msgspec import Struct

from attemptlog.base.errors import AttemptlogError, BadInput, Unavailable
from attemptlog.log.interface import Headers, Log, Stream
from attemptlog.log.layout import LAYOUT_VERSION, Layout

_NAME = re.compile(r"/(commands|decisions|trims)-(\d+)-(\d+)-(\d+)\.jsonl\.gz$")
_LAYOUT = "layout.json"


class SavedRecord(Struct, frozen=True):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers


class Run(NamedTuple):
    offsets: range
    path: str


_decode = msgspec.json.Decoder(SavedRecord).decode


class SavedRecords:
    def __init__(self, url: str) -> None:
        try:
            self._files, self._root = url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise BadInput(f"cannot use that place for saved records: {error}") from None
        self._is_local = "file" in self._files.protocol
        # Otherwise it begins with a bucket.
        self._has_folders = self._root.startswith("/")

    @classmethod
    def prepare(cls, url: str, log: Log) -> Self:
        """Only one trim at a time may call this."""
        saved = cls(url)
        with saved._errors("write"):
            if not saved._files.exists(path := f"{saved._root}/{_LAYOUT}"):
                # In an object store this would create the bucket, however its name was misspelt.
                if saved._has_folders:
                    saved._files.makedirs(saved._root, exist_ok=True)
                layout = Layout(LAYOUT_VERSION, log.partitions, log.stream_id)
                saved._files.pipe_file(f"{path}.part", msgspec.json.encode(layout))
                saved._publish(path)
        saved.require_stream(log.stream_id)
        with saved._errors("write"):
            for path in saved._files.ls(saved._root, detail=False):
                if path.endswith(".part") and _NAME.search(path.removesuffix(".part")):
                    # A trim that was killed left it.
                    saved._files.rm_file(path)
        return saved

    def layout(self) -> Layout:
        with self._errors("read"):
            if not self._files.exists(path := f"{self._root}/{_LAYOUT}"):
                raise BadInput(f"{self._root} has no {_LAYOUT}, so `attemptlog trim --save` did not write it")
            return msgspec.json.decode(self._files.cat_file(path), type=Layout)

    def require_stream(self, stream_id: str) -> None:
        if (found := self.layout().stream_id) != stream_id:
            raise BadInput(f"{self._root} holds records of the stream {found}, and this is {stream_id}")

    def runs(self) -> dict[tuple[str, int], list[Run]]:
        """By stream and partition. They overlap where a trim was interrupted."""
        found: dict[tuple[str, int], list[Run]] = {}
        with self._errors("read"):
            for path in self._files.ls(self._root, detail=False):
                if name := _NAME.search(path):
                    found.setdefault((name[1], int(name[2])), []).append(Run(range(int(name[3]), int(name[4])), path))
        return found

    def read(self, run: Run) -> Iterator[SavedRecord]:
        with self._errors("read", run.path):
            yield from map(_decode, self._lines(run.path))

    async def save(self, log: Log, stream: Stream, partition: int, offsets: range) -> None:
        """The file gets its name once it has been read back and found whole."""
        if not offsets:
            return
        path = f"{self._root}/{stream}-{partition}-{offsets.start:012}-{offsets.stop:012}.jsonl.gz"
        written, read = hashlib.sha256(), hashlib.sha256()
        with self._errors("write", path), self._removing_on_failure(f"{path}.part"):
            with self._files.open(f"{path}.part", "wb") as file, gzip.open(file, "wb", compresslevel=3) as packed:
                async with aclosing(log.scan(stream, partition, offsets)) as batches:
                    async for records in batches:
                        saved = [SavedRecord(it.offset, it.timestamp, it.key, it.value, it.headers) for it in records]
                        written.update(lines := msgspec.json.Encoder().encode_lines(saved))
                        packed.write(lines)
            for line in self._lines(f"{path}.part"):
                read.update(line)
            if read.digest() != written.digest():
                raise OSError("it does not read back as it was written")
            self._publish(path)

    def _lines(self, path: str) -> Iterator[bytes]:
        with self._files.open(path, "rb") as file, gzip.GzipFile(fileobj=file, mode="rb") as lines:
            yield from lines

    def _publish(self, path: str) -> None:
        self._sync(f"{path}.part")
        if self._has_folders:
            self._files.mv(f"{path}.part", path)
        else:
            # There `mv` would take brackets in the name for a pattern.
            self._files.cp_file(f"{path}.part", path)
            self._files.rm_file(f"{path}.part")
        self._sync(self._root)

    def _sync(self, path: str) -> None:
        """The originals are about to be deleted, so a power cut must not take the copy."""
        if self._is_local:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    @contextmanager
    def _removing_on_failure(self, path: str) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with suppress(Exception):
                self._files.rm_file(path)
            raise

    @contextmanager
    def _errors(self, verb: str, path: str | None = None) -> Iterator[None]:
        try:
            yield
        except AttemptlogError:
            raise
        except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
            kind = BadInput if verb == "write" else AttemptlogError
            raise kind(f"cannot {verb} {path or self._root}: {error}") from None
        except Exception as error:  # Each fsspec backend raises errors of its own.
            raise Unavailable(f"cannot {verb} {path or self._root}: {error}") from error
