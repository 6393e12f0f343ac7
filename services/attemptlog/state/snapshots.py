"""Snapshots of a partition's state, kept in the same partition of the snapshots topic.

A snapshot is a run of compressed pages, cut into chunk records, and then a manifest. A replaced writer may write one
too, so chunks can interleave; the manifest names its own by offset and digest, and its head by hash.

The stream `trims` holds one more: the state at which the last trim cut the partition. It shows that the earlier
records were deleted on purpose, and no writer prunes it, so an audit can always decide the later ones again.
"""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress

import msgspec
import zstandard
from msgspec import Struct
from msgspec.structs import replace

from attemptlog.base.errors import AttemptlogError, Misconfigured, MissingRecords, NotAllowed
from attemptlog.log.decisions import verify_checkpoint
from attemptlog.log.interface import Log, Message, Record, Stream
from attemptlog.state.cache_file import StoreDamaged
from attemptlog.state.sequencer import Progress
from attemptlog.state.store import DiskStore, LastCommand, Rows, Table
from attemptlog_events.chain import ChainBroken, digest

SNAPSHOT_VERSION = 2
# The interval between snapshots grows with the state, so their cost per decision does not. More shortens a restore.
ROWS_PER_DECISION = 3
_MANIFEST_KEY = b"manifest"
_CHUNK_BYTES = 512 * 1024
_decode_page = msgspec.msgpack.Decoder(tuple[Table, Rows]).decode


class Manifest(Struct, frozen=True, omit_defaults=True):
    version: int
    progress: Progress
    rows: int
    # The digest of the chunk at each offset.
    chunks: dict[int, str]
    stream_id: str | None = None
    last_command: LastCommand | None = None
    # Not written: they are those of the manifest's record.
    log_time: int = 0
    stream: Stream = "snapshots"


class DamagedSnapshot(AttemptlogError):
    pass


async def write_snapshot(
    log: Log,
    progress: Progress,
    pages: Iterable[tuple[Table, Rows]],
    last_command: LastCommand | None = None,
    stream: Stream = "snapshots",
) -> int:
    """Returns the offset at which it begins.

    If `pages` raises, even after its last page, no manifest is written and the chunks count for nothing.
    """
    partition = progress.head.partition
    chunks: dict[int, str] = {}
    pending = bytearray()
    rows = 0

    async def send_chunks(smallest: int) -> None:
        while len(pending) >= smallest:
            chunk = bytes(pending[:_CHUNK_BYTES])
            del pending[:_CHUNK_BYTES]
            chunks[await log.append(stream, partition, [Message(chunk, b"chunk")])] = digest(chunk)

    compressor = zstandard.ZstdCompressor(level=1)
    for page in pages:
        frame = compressor.compress(msgspec.msgpack.encode(page))
        pending += len(frame).to_bytes(4) + frame
        rows += len(page[1])
        await send_chunks(_CHUNK_BYTES)
        await asyncio.sleep(0)
    await send_chunks(1)
    manifest = Manifest(SNAPSHOT_VERSION, progress, rows, chunks, log.stream_id, last_command)
    offset = await log.append(stream, partition, [Message(msgspec.json.encode(manifest), _MANIFEST_KEY)])
    return min(chunks, default=offset)


async def manifests(
    log: Log, partition: int, stream: Stream = "snapshots"
) -> AsyncGenerator[tuple[int, Manifest], None]:
    """This stream's complete snapshots, last written first, each with the offset at which it begins."""
    held = (await log.bounds(stream, [partition]))[partition]
    # Only a manifest's own chunks are passed over: a late one can have a whole newer snapshot among them.
    chunks: set[int] = set()
    for offset in reversed(held):
        if offset in chunks:
            continue
        try:
            batches = [records async for records in log.scan(stream, partition, range(offset, offset + 1))]
        except MissingRecords:
            return
        if batches and (manifest := _manifest_in(batches[0][0], stream)) is not None:
            chunks.update(manifest.chunks)
            start = min(manifest.chunks, default=offset)
            ours = manifest.stream_id in (None, log.stream_id) and manifest.progress.head.partition == partition
            if ours and start >= held.start:
                yield start, manifest


async def usable_manifests(
    log: Log, partition: int, decisions: range, stream: Stream = "snapshots"
) -> AsyncGenerator[Manifest, None]:
    """Those that lie on the accepted chain, with every decision after them still held."""
    async with aclosing(manifests(log, partition, stream)) as found:
        async for _, manifest in found:
            try:
                await verify_checkpoint(log, manifest.progress.head, decisions)
            except ChainBroken:
                continue
            except MissingRecords:
                # A snapshot beyond the end of the decisions proves that some were lost, unless it is just newer.
                partition_now = (await log.bounds("decisions", [partition]))[partition]
                if manifest.progress.head.offset >= partition_now.stop:
                    raise
                continue
            yield manifest


async def left_by_trims(log: Log, partition: int, decisions: range) -> list[Manifest]:
    """Empty unless a trim accounts for every decision that is gone."""
    # A deployment that never trims need not grant any right on that topic.
    with suppress(NotAllowed):
        if await log.has("trims"):
            return [manifest async for manifest in usable_manifests(log, partition, decisions, "trims")]
    return []


async def oldest_usable_first(log: Log, partition: int, decisions: range) -> list[Manifest]:
    usable = await left_by_trims(log, partition, decisions)
    usable += [manifest async for manifest in usable_manifests(log, partition, decisions)]
    return sorted(usable, key=lambda manifest: manifest.progress.head.sequence)


async def read_snapshot(log: Log, manifest: Manifest) -> AsyncGenerator[tuple[Table, Rows], None]:
    partition = manifest.progress.head.partition
    offsets = range(min(manifest.chunks, default=0), max(manifest.chunks, default=-1) + 1)
    pending = bytearray()
    rows = 0
    async with aclosing(log.scan(manifest.stream, partition, offsets)) as batches:
        async for records in batches:
            for record in records:
                if record.offset not in manifest.chunks:
                    continue
                if digest(record.value or b"") != manifest.chunks[record.offset]:
                    raise DamagedSnapshot(
                        f"{manifest.stream} partition {partition}, offset {record.offset} was altered"
                    )
                pending += record.value or b""
                while len(pending) >= (end := 4 + int.from_bytes(pending[:4])):
                    page = _decode_page(zstandard.decompress(bytes(pending[4:end])))
                    del pending[:end]
                    rows += len(page[1])
                    yield page
    if rows != manifest.rows:
        raise DamagedSnapshot(f"a snapshot of partition {partition} has {rows} of its {manifest.rows} rows")


async def restore_snapshot(log: Log, manifest: Manifest, store: DiskStore) -> None:
    """Replaces the store's contents. After an error it is as it was."""
    with store.replacement() as draft:
        async with aclosing(read_snapshot(log, manifest)) as pages:
            async for table, rows in pages:
                try:
                    draft.load(table, rows)
                except StoreDamaged as error:
                    raise DamagedSnapshot(f"a snapshot's rows cannot be loaded: {error}") from error
                await asyncio.sleep(0)
        draft.commit(manifest.progress, log.stream_id, manifest.last_command)


async def prune(log: Log, partition: int, keep: int) -> None:
    """Drops old snapshots. What counts is their place in the chain: a replaced writer's may be late but older."""
    found = [(manifest.progress.head.sequence, start) async for start, manifest in manifests(log, partition)]
    if len(found) > keep:
        await log.trim("snapshots", partition, min(start for _, start in sorted(found)[-keep:]))


def _manifest_in(record: Record, stream: Stream) -> Manifest | None:
    if record.key != _MANIFEST_KEY:
        return None
    try:
        manifest = msgspec.json.decode(record.value or b"", type=Manifest)
    except ValueError:
        return None
    if manifest.version > SNAPSHOT_VERSION:
        raise Misconfigured(f"a snapshot has format {manifest.version} and this release reads {SNAPSHOT_VERSION}")
    return replace(manifest, log_time=record.timestamp, stream=stream)
