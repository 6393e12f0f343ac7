"""Bugs to plant in the real code. A simulation that passes with one of them in place is too weak."""

import asyncio
from contextlib import suppress
from unittest.mock import patch

from attemptlog.base.errors import Unavailable
from attemptlog.log import decisions
from attemptlog.log.outbox import Outbox
from attemptlog.state.cache_file import DiskFailed
from attemptlog.state.sealed_tables import SealedTables, unchecked_pages
from attemptlog.state.sequencer import Progress, Sequencer
from attemptlog.state.store import DiskStore
from attemptlog.writer.lane import Lane
from attemptlog.writer.partition import Overtaken, PartitionWriter
from attemptlog_events.chain import Chain, Checkpoint, digest, read_record
from attemptlog_projections import locks as lock_queries
from attemptlog_projections.projection import Projection, StaleCheckpoint

BUGS = {}


def replaces(owner, name):
    """The bug is called with the real function first."""

    def register(bug):
        real = getattr(owner, name)
        BUGS[bug.__name__.replace("_", "-")] = lambda: patch.object(owner, name, lambda *given: bug(real, *given))
        return bug

    return register


@replaces(Chain, "read")
def dedup_by_offset_alone(real, chain, offset, value):
    record, link = read_record(chain.head.partition, offset, value)
    chain.next_offset = offset + 1
    if link.command_offset <= chain.head.command_offset:
        return None
    chain.head = Checkpoint(chain.head.partition, link.sequence, digest(value), offset, link.command_offset)
    return record


@replaces(Sequencer, "decide")
def no_forwarding_watermark(real, sequencer, *given):
    sequencer._watermarks.clear()
    return real(sequencer, *given)


@replaces(PartitionWriter, "_sequencer_at")
def watermarks_lost_in_recovery(real, writer, progress):
    return real(writer, Progress(progress.head, progress.rules))


@replaces(PartitionWriter, "_extend")
async def unexpected_offset_ignored(real, writer, batch, last_source):
    try:
        await real(writer, batch, last_source)
    except Overtaken as error:
        writer._next_offset = int(str(error).split()[-1]) + len(batch)


@replaces(PartitionWriter, "_forward")
async def failed_forward_ignored(real, writer, forwards):
    with suppress(Unavailable):
        await real(writer, forwards)


@replaces(DiskStore, "roll_back")
def cache_survives_a_failed_batch(real, store):
    cache = store._cached, store._changed
    real(store)
    store._cached, store._changed = cache


@replaces(PartitionWriter, "_commit_when_due")
def position_saved_without_its_rows(real, writer, written):
    """The disk is full, SQLite rolls back, and the writer closes as if all were well."""
    try:
        real(writer, written)
    except DiskFailed:
        writer._store.roll_back()
        writer._commit()
        raise


@replaces(PartitionWriter, "snapshot")
async def writing_goes_on_after_a_full_disk(real, writer, keep):
    """The disk is full at a snapshot, SQLite rolls back, and only the snapshot's task hears of it."""
    try:
        await real(writer, keep)
    except DiskFailed:
        writer._store.roll_back()


@replaces(Lane, "_keep_snapshots")
async def snapshot_task_dies_unobserved(real, lane):
    await asyncio.gather(real(lane), return_exceptions=True)


@replaces(SealedTables, "_matching")
def rows_read_unchecked(real, tables, look_up, values):
    with tables._file as connection:
        return connection.execute(f"SELECT * FROM {look_up.table} WHERE {look_up.where}", values).fetchall()


@replaces(SealedTables, "committed_pages")
def damage_reaches_a_snapshot(real, tables):
    return unchecked_pages(tables._file)


@replaces(DiskStore, "load")
def snapshot_restored_without_its_archive(real, store, table, rows):
    if table != "archive":
        real(store, table, rows)


@replaces(lock_queries, "is_over")
def slot_freed_under_its_holder(real, dispatch, live_dispatch, try_number, state, held):
    return held or real(dispatch, live_dispatch, try_number, state, held)


@replaces(Sequencer, "_refuse_newer_rules")
def old_rules_carry_on(real, sequencer):
    pass


@replaces(Lane, "_write_batch")
async def failed_batch_dropped(real, lane):
    try:
        await real(lane)
    except Unavailable:
        lane._backlog.clear()
        raise


@replaces(decisions, "anchor_at")
def reader_starts_from_any_record(real, partition, record):
    return real(partition, record._replace(headers=((decisions.EXPECTED_OFFSET, b"%d" % record.offset),)))


@replaces(Projection, "_move_checkpoints")
async def second_projector_not_shut_out(real, *given):
    with suppress(StaleCheckpoint):
        await real(*given)


@replaces(Outbox, "_expect")
def reply_matched_to_the_wrong_offset(real, outbox, first):
    real(outbox, min((offset for offset, _, _ in outbox._early), default=first))
