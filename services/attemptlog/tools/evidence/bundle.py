"""Making a task's bundle from the stream, and verifying one."""

from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, closing
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from attemptlog.base.errors import AttemptlogError, BadInput, NotFound
from attemptlog.base.settings import Settings
from attemptlog.log import open_log
from attemptlog.log.decisions import held_offsets
from attemptlog.log.interface import Log
from attemptlog.log.placement import partition_of
from attemptlog.state.store import DiskStore, decode_archived, decode_state, decode_value
from attemptlog.tools.audit.heads import Head
from attemptlog.tools.audit.reading import answered_commands, earliest_start, task_of
from attemptlog.tools.audit.report import Damage
from attemptlog.tools.evidence.lines import FORMAT, Decided, Header, Snapshot, decode_header, decode_line, encode_line
from attemptlog.tools.evidence.retrial import Retrial
from attemptlog.tools.evidence.signing import NotVerified, copy_if_signed, signed
from attemptlog.tools.progress import Stage, silently
from attemptlog.tools.saved.log import open_saved
from attemptlog.tools.scratch import scratch_folder
from attemptlog_events.chain import Chain
from attemptlog_events.task import Task
from attemptlog_events.times import from_milliseconds


async def write_bundle(
    settings: Settings,
    task: Task,
    key: Ed25519PrivateKey,
    out: IO[bytes],
    stage: Stage = silently,
    saved: str | None = None,
) -> tuple[Header, Retrial]:
    """Writes nothing until the task's partition has been read, its chain verified and the task decided again.

    `saved` is where trims saved the records that they deleted.
    """
    with TemporaryFile() as body:
        async with open_log(settings) as log:
            try:
                header, retrial = await _collect(log if saved is None else open_saved(saved, log), task, body, stage)
            except (Damage, NotVerified) as error:
                audit = "`attemptlog audit`" if saved is None else "`attemptlog audit` with the same `--saved`"
                raise AttemptlogError(f"{error}; nothing was signed; run {audit}") from None
        body.seek(0)
        out.writelines(signed(chain([encode_line(header)], body), key))
    return header, retrial


def verify_bundle(path: Path, key: Ed25519PublicKey) -> tuple[Header, Retrial]:
    """Raises NotVerified."""
    with TemporaryFile() as lines:
        copy_if_signed(path, key, lines)
        lines.seek(0)
        try:
            header = decode_header(lines.readline())
            if header.format > FORMAT:
                raise BadInput(f"the bundle has format {header.format} and this release reads {FORMAT}; upgrade")
            retrial = Retrial(header.task)
            for line in lines:
                retrial.add(decode_line(line))
        except ValueError as error:
            raise NotVerified(f"it is signed, but this release cannot read it: {error}") from None
    return header, retrial


async def _collect(log: Log, task: Task, body: IO[bytes], stage: Stage) -> tuple[Header, Retrial]:
    partition, retrial, made_at = partition_of(task.key, log.partitions), Retrial(task), datetime.now(UTC)
    decisions = await held_offsets(log, partition)
    commands = (await log.bounds("commands", [partition]))[partition]

    def add(line: Snapshot | Decided) -> None:
        retrial.add(line)
        body.write(encode_line(line))

    with scratch_folder() as folder, closing(DiskStore(folder / "db")) as store:
        if (start := await earliest_start(log, partition, decisions, commands, store)) is None:
            raise AttemptlogError(f"records of partition {partition} are gone, and no snapshot covers them")
        for kept in _in_snapshot(store, task) if start.head.sequence else ():
            add(kept)
    followed, on_records = Chain(start.head), stage("records read", len(decisions))
    async with aclosing(_decided(log, followed, decisions, commands, task, on_records)) as lines:
        async for line in lines:
            add(line)
    if not (retrial.snapshot or any(it.live for it in retrial.decisions)):
        or_erased = ", or was forgotten and its records are gone" if start.head.sequence else ""
        raise NotFound(f"the task {task} is not registered{or_erased}")
    snapshot_head = str(Head.of(start.head)) if start.head.sequence else None
    return Header(FORMAT, task, log.stream_id, made_at, str(Head.of(followed.head)), snapshot_head), retrial


async def _decided(
    log: Log, followed: Chain, decisions: range, commands: range, task: Task, on_records: Callable[[int], None]
) -> AsyncGenerator[Decided, None]:
    async with aclosing(answered_commands(log, followed, decisions.stop, commands)) as batches:
        async for batch in batches:
            for record, _, value, source in batch:
                if task_of(record) == task:
                    yield Decided.of(from_milliseconds(source.timestamp), source.value or b"", value)
            on_records(len(batch))


def _in_snapshot(store: DiskStore, task: Task) -> Iterator[Snapshot]:
    key = task.key
    for table, rows in store.committed_rows():
        for row in (row for row in rows if row[0] == key):
            if table == "task":
                yield Snapshot(state=decode_state(row[-1]))
            elif table == "archive":
                yield Snapshot(archived=decode_archived(row[-1]))
            elif table == "value" and row[2] == "log":
                yield Snapshot(log_digest=decode_value(row))
