"""Reading rows whose JSON can be large, in bounded memory."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any, Final, NamedTuple

from sqlalchemy import Executable, RowMapping, null
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_projections.tables import TABLES

# Decoded, JSON can take thirty times its length.
PAGE_BYTES: Final = 2 * 1024 * 1024
_ROWS_AT_ONCE = 50
# The live table's columns, for a state without the two payloads that no list shows.
BRIEF: Final = [null().label(it.name) if it.name in ("deferral", "resume_event") else it for it in TABLES.live.c]


class Page(NamedTuple):
    rows: list[RowMapping]
    # Whether the query has rows beyond these.
    more: bool


async def each_row(
    connection: AsyncConnection, query: Executable, values: Mapping[str, Any] | None = None
) -> AsyncGenerator[RowMapping, None]:
    async with connection.stream(query, values, execution_options={"yield_per": _ROWS_AT_ONCE}) as result:
        async for some in result.mappings().partitions():
            for row in some:
                yield row


async def first_rows(connection: AsyncConnection, query: Executable, limit: int) -> Page:
    """Up to `limit` rows, and fewer if they are large. For `more` to be right, the query must allow one more."""
    rows: list[RowMapping] = []
    size = 0
    async with aclosing(each_row(connection, query)) as found:
        async for row in found:
            if len(rows) == limit or size >= PAGE_BYTES:
                return Page(rows, more=True)
            rows.append(row)
            size += sum(len(value) for value in row.values() if isinstance(value, str))
    return Page(rows, more=False)
