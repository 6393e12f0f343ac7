"""Auditing one partition: its chain, its decisions, and its share of the tables."""

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import aclosing, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from attemptlog.base.errors import Misconfigured, MissingRecords, Unavailable
from attemptlog.log.decisions import held_offsets, read_chain
from attemptlog.log.interface import Log
from attemptlog.state.sequencer import Progress
from attemptlog.state.snapshots import left_by_trims
from attemptlog.state.store import DiskStore
from attemptlog.tools.audit import forwarding, locks, stops
from attemptlog.tools.audit.heads import Head
from attemptlog.tools.audit.reading import answered_commands, chain_finding, earliest_start, oldest_link
from attemptlog.tools.audit.redo import Redo
from attemptlog.tools.audit.report import Check, Damage, Finding, PartitionReport
from attemptlog.tools.audit.table_check import TableCheck
from attemptlog.tools.saved.log import open_saved
from attemptlog.tools.scratch import notes_file, open_scratch
from attemptlog_events.chain import Chain, ChainBroken, Checkpoint, NewerRelease
from attemptlog_projections.tables import TABLES

_COMMIT_AFTER_RECORDS = 50_000


class Job(NamedTuple):
    folder: Path
    # The end of the decisions, read after the tables' snapshot began, and where the tables were.
    stop: int
    tables_at: Checkpoint
    earlier_heads: list[Head]
    allow_expiry: bool
    # Where trims saved the records that they deleted.
    saved: str | None = None


class Result(NamedTuple):
    report: PartitionReport
    findings: list[Finding]
    not_covered: list[str]
    heads_verified: int
    span: forwarding.Span | None


async def audit_partition(log: Log, job: Job, on_records: Callable[[int], None]) -> Result:
    partition = job.tables_at.partition
    if job.saved is not None:
        log = open_saved(job.saved, log)
    with (
        TemporaryDirectory(dir=job.folder) as folder,
        closing(DiskStore(Path(folder, "state.db"), scratch=True)) as store,
        closing(TableCheck(job.folder, Path(folder), partition)) as tables,
        closing(
            open_scratch(notes_file(job.folder, partition), stops.SCHEMA + forwarding.SCHEMA + locks.SCHEMA)
        ) as notes,
        notes,
    ):
        try:
            return await _PartitionAudit(log, job, store, tables, notes, on_records).run()
        except NewerRelease as error:
            raise Misconfigured(str(error)) from None


class _PartitionAudit:
    def __init__(
        self,
        log: Log,
        job: Job,
        store: DiskStore,
        tables: TableCheck,
        notes: sqlite3.Connection,
        on_records: Callable[[int], None],
    ) -> None:
        self._log, self._job, self._store, self._tables, self._notes = log, job, store, tables, notes
        self._on_records = on_records
        self._partition = job.tables_at.partition
        self._report = PartitionReport(self._partition)
        self._findings: list[Finding] = []
        self._not_covered: list[str] = []
        self._span: forwarding.Span | None = None
        # The hashes that the chain has at the sequence numbers which something else vouches for.
        self._hashes: dict[int, str | None] = {head.sequence: None for head in job.earlier_heads}
        self._hashes[job.tables_at.sequence] = None
        self._heads_verified = 0
        # Where trims cut the chain. Up to there, the tables need not have a row for each decision.
        self._trims: list[Checkpoint] = []
        self._rows_after = 0

    async def run(self) -> Result:
        decisions, commands = await self._bounds()
        head = None
        try:
            head = await self._verify(decisions, commands)
        except NewerRelease:
            raise
        except (Damage, ChainBroken, MissingRecords) as error:
            if [it.start for it in await self._bounds()] != [decisions.start, commands.start]:
                raise Unavailable(
                    f"records of partition {self._partition} expired during the audit; run it again"
                ) from None
            self._findings += error.findings if isinstance(error, Damage) else [chain_finding(error)]
            self._leave_out("whatever follows its first finding")
        self._check_earlier_heads(head)
        if head is not None:
            self._report.head = str(Head.of(head))
            self._check_tables_position(head)
        return Result(self._report, self._findings, self._not_covered, self._heads_verified, self._span)

    async def _bounds(self) -> tuple[range, range]:
        first = (await held_offsets(self._log, self._partition)).start
        commands = (await self._log.bounds("commands", [self._partition]))[self._partition]
        return range(first, max(first, self._job.stop)), commands

    async def _verify(self, decisions: range, commands: range) -> Checkpoint | None:
        """Returns the head, unless nothing is left to tell it."""
        self._pass(Checkpoint.genesis(self._partition))
        start = await earliest_start(self._log, self._partition, decisions, commands, self._store)
        if decisions.start or commands.start or self._job.saved:
            self._trims = [it.progress.head for it in await left_by_trims(self._log, self._partition, decisions)]
        if decisions.start or commands.start:
            self._account_for_expiry(decisions, commands, start)
            head = await self._verify_hashes_alone(decisions, start)
            if start is None:
                return head
        assert start is not None
        return await self._decide_again(start, decisions, commands)

    def _account_for_expiry(self, decisions: range, commands: range, start: Progress | None) -> None:
        gone = f"the first {commands.start} commands and {decisions.start} decisions are gone"
        if start is None:
            self._find("retention", decisions.start, f"{gone}, and no snapshot covers them")
            self._leave_out("everything but the hashes of the retained decisions")
        else:
            if start.head in self._trims:
                gone = f"a trim deleted the first {commands.start} commands and {decisions.start} decisions"
            elif not self._job.allow_expiry:
                self._find("retention", decisions.start, f"{gone}, and ATTEMPTLOG_ALLOW_EXPIRY is not set")
            trusted = f"the state up to offset {start.head.offset} is taken on trust from a snapshot"
            self._leave_out(f"{gone}; {trusted}, and the tables' history up to there is not compared")
        self._report.decided_from = None if start is None else start.head.offset + 1

    async def _verify_hashes_alone(self, decisions: range, start: Progress | None) -> Checkpoint | None:
        """Follows the retained records that come before the snapshot, and so cannot be decided again."""
        offsets = range(decisions.start, decisions.stop if start is None else start.head.offset + 1)
        link = await oldest_link(self._log, self._partition, offsets)
        self._report.chain_from = offsets.stop if link is None else link.offset + 1
        if link is None:
            return None
        chain = Chain(link)
        self._pass(link)
        async with aclosing(read_chain(self._log, chain, offsets.stop)) as batches:
            async for accepted in batches:
                for item in accepted:
                    self._pass(item.checkpoint)
                self._report.records += len(accepted)
                self._on_records(len(accepted))
        if start is not None and chain.head.hash != start.head.hash:
            raise ChainBroken(self._partition, start.head.offset, "the chain does not lead to the snapshot")
        return chain.head

    async def _decide_again(self, start: Progress, decisions: range, commands: range) -> Checkpoint:
        redo = Redo(self._store, start, self._log.partitions, self._notes, self._report)
        chain, tables_at, hashes = Chain(start.head), self._job.tables_at.sequence, self._hashes
        self._rows_after = start.head.sequence
        await self._reach(redo)
        uncommitted = 0
        async with aclosing(answered_commands(self._log, chain, decisions.stop, commands)) as batches:
            async for batch in batches:
                for record, at, value, source in batch:
                    has_row = self._rows_after < at.sequence <= tables_at
                    redo.check(record, at, value, source, self._tables if has_row else None)
                    if at.sequence in hashes:
                        await self._reach(redo)
                self._on_records(len(batch))
                if (uncommitted := uncommitted + len(batch)) >= _COMMIT_AFTER_RECORDS:
                    self._store.commit(redo.progress)
                    uncommitted = 0
        head = chain.head
        self._report.skipped = decisions.stop - start.head.offset - 1 - (head.sequence - start.head.sequence)
        waiting = range(max(commands.start, head.command_offset + 1), commands.stop)
        async for sources in self._log.scan("commands", self._partition, waiting):
            self._report.undecided += len(sources)
            redo.hops.waiting(sources)
        self._span = forwarding.Span(
            range(start.head.command_offset + 1, waiting.start),
            waiting.stop,
            start.watermarks,
            range(start.head.sequence + 1, head.sequence + 1),
        )
        return head

    def _trimmed(self) -> int:
        return max((it.sequence for it in self._trims), default=0)

    def _pass(self, at: Checkpoint) -> None:
        if at.sequence in self._hashes:
            self._hashes[at.sequence] = at.hash

    async def _reach(self, redo: Redo) -> None:
        at = redo.progress.head
        self._pass(at)
        if at.sequence == self._job.tables_at.sequence:
            self._store.commit(redo.progress)
            while not self._tables.is_copied():
                # Reporting is also how a worker learns that the audit was abandoned.
                self._on_records(0)
                await asyncio.sleep(0.05)
            trimmed = self._trimmed() if self._job.saved else 0
            self._findings += self._tables.compare(self._store, at, self._rows_after, trimmed)
            if lost := self._tables.lost:
                self._leave_out(f"{lost:,} trimmed decisions that the tables lack, as after a rebuild into empty ones")
            self._report.rows, self._report.tables_behind = self._tables.rows, 0
            if at != self._job.tables_at:
                problem = "the tables were projected from another record than the one that is here now"
                table, found = TABLES.checkpoints.name, self._job.tables_at
                field = next(name for name in at.__struct_fields__ if getattr(at, name) != getattr(found, name))
                values = (getattr(at, field), getattr(found, field))
                self._findings.append(Finding("table", at.partition, at.offset, problem, None, table, field, *values))

    def _check_tables_position(self, head: Checkpoint) -> None:
        tables_at = self._job.tables_at
        if tables_at.sequence > head.sequence:
            problem = f"the chain ends after {head.sequence} records, but the tables have seen {tables_at.sequence}"
            self._find("chain", head.offset + 1, problem)
        elif self._report.tables_behind is not None:
            self._report.tables_behind = head.sequence - tables_at.sequence
        elif self._report.decided_from is not None:
            self._leave_out("its rows, because the tables are behind the oldest snapshot")

    def _check_earlier_heads(self, head: Checkpoint | None) -> None:
        for earlier in self._job.earlier_heads:
            now, record = self._hashes[earlier.sequence], f"record {earlier.sequence} of the chain"
            if now == earlier.hash:
                self._heads_verified += 1
            elif now is not None:
                problem = f"{record} is not the earlier head: history was rewritten, or the head is another stream's"
                self._findings.append(
                    Finding("head", self._partition, None, problem, None, None, "hash", earlier.hash, now)
                )
            elif head is None:
                self._find("head", None, f"the earlier head, {record}, was not reached")
            elif earlier.sequence > head.sequence:
                self._find("head", head.offset + 1, f"the earlier head was {record}, which now has {head.sequence}")
            elif earlier.sequence <= self._trimmed():
                remedy = "only `--saved`, with the records that the trim saved, can verify it"
                self._find("head", None, f"a trim deleted the earlier head, {record}; {remedy}")
            else:
                self._find("head", None, f"the earlier head, {record}, has expired and cannot be verified")

    def _find(self, check: Check, offset: int | None, problem: str) -> None:
        self._findings.append(Finding(check, self._partition, offset, problem))

    def _leave_out(self, what: str) -> None:
        self._not_covered.append(f"partition {self._partition}: {what}")
