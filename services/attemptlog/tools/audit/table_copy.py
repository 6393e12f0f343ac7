"""Copying the tables to a scratch file in one snapshot, so that no transaction lasts as long as the audit."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import closing
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import Table, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog.base.errors import AttemptlogError
from attemptlog.tools.audit.report import FINDINGS_PER_CHECK, Finding
from attemptlog.tools.scratch import open_scratch
from attemptlog_events.chain import Checkpoint, digest
from attemptlog_events.task import Task
from attemptlog_projections.blockers import allow_idling
from attemptlog_projections.projection import read_checkpoints
from attemptlog_projections.rows import Row
from attemptlog_projections.tables import TABLES

COMPARED = (TABLES.live, TABLES.history, TABLES.values, TABLES.slots, TABLES.counts, TABLES.decisions)
_STORED = TABLES.decisions.columns.keys().index("decision")
_SCHEMA = "CREATE TABLE found (part INTEGER, kind INTEGER, key BLOB, data BLOB);"
# A row can hold payloads of several hundred kilobytes, unless the server sends their hash.
_ROWS_PER_FETCH = 250
_HASHED_ROWS_PER_FETCH = 5000

encode_row = msgspec.msgpack.Encoder().encode


def copy_file(folder: Path) -> Path:
    return folder / "tables.db"


def key_getter(table: Table) -> Callable[[Sequence[Any]], Any]:
    """What identifies a row within its partition."""
    names = table.columns.keys()
    if table is TABLES.decisions:
        return itemgetter(names.index("sequence"))
    primary_key = itemgetter(*(names.index(column.name) for column in table.primary_key))
    return lambda row: encode_row(primary_key(row))


def task_in_row(table: Table, row: Sequence[Any]) -> Task | None:
    if table is not TABLES.decisions:
        return None if table is TABLES.counts else Task(*row[:4])
    try:
        return Task.from_key(str(row[0]))
    except ValueError:
        return None


async def copy_tables(
    snapshot: AsyncConnection, folder: Path, partitions: int, on_rows: Callable[[int], None]
) -> list[Finding]:
    """The file appears once it is whole. Returns the rows that belong to no partition."""
    draft = copy_file(folder).with_suffix(".new")
    findings: list[Finding] = []
    with closing(open_scratch(draft, _SCHEMA)) as copy:
        for kind, table in enumerate(COMPARED):
            key_of, partition = key_getter(table), table.columns.keys().index("log_partition")
            try:
                async for rows in _pages(snapshot, table):
                    copied = [(row[partition], kind, key_of(row), encode_row(row)) for row in rows]
                    copy.executemany("INSERT INTO found VALUES (?, ?, ?, ?)", copied)
                    on_rows(len(rows))
            except (ValueError, TypeError, OverflowError) as error:
                # SQLite lets anything into any column.
                raise AttemptlogError(f"{table.name} holds a value that no projector wrote: {error}") from None
        copy.execute("CREATE INDEX found_by_key ON found (part, kind, key)")
        copy.commit()
        strays = "SELECT part, kind, data FROM found WHERE part < 0 OR part >= ? LIMIT ?"
        for part, kind, data in copy.execute(strays, (partitions, FINDINGS_PER_CHECK)):
            table, problem = COMPARED[kind], "the row names a partition that does not exist"
            task = task_in_row(table, msgspec.msgpack.decode(data))
            findings.append(Finding("table", None, None, problem, task, table.name, "log_partition", None, part))
    draft.rename(copy_file(folder))
    return findings


async def begin_snapshot(connection: AsyncConnection) -> dict[int, Checkpoint]:
    """Returns the projector's checkpoints in that snapshot."""
    if connection.dialect.name == "postgresql":
        await connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
        await allow_idling(connection)
        # The snapshot is taken after the locks, so a rebuild's swap falls wholly before it or after it.
        names = ", ".join(table.name for table in (TABLES.checkpoints, *COMPARED))
        await connection.exec_driver_sql(f"LOCK TABLE {names} IN ACCESS SHARE MODE")
    return await read_checkpoints(connection)


async def _pages(connection: AsyncConnection, table: Table) -> AsyncIterator[list[Row]]:
    """A stored decision is replaced by its hash, which is also its hash in the chain."""
    query, size, hash_here = select(table), _ROWS_PER_FETCH, table is TABLES.decisions
    if table is TABLES.counts:
        query = query.where(table.c.tasks != 0)
    elif hash_here and connection.dialect.name == "postgresql":
        hashed = func.encode(func.sha256(func.convert_to(table.c.decision, "UTF8")), "hex")
        query = select(*(hashed if it is table.c.decision else it for it in table.columns))
        size, hash_here = _HASHED_ROWS_PER_FETCH, False
    async with connection.stream(query.execution_options(yield_per=size)) as result:
        async for rows in result.partitions():
            yield list(map(_with_hash if hash_here else tuple, rows))


def _with_hash(row: Sequence[Any]) -> Row:
    return (*row[:_STORED], digest(str(row[_STORED]).encode()), *row[_STORED + 1 :])
