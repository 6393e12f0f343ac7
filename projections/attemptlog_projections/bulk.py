"""Statements over many rows. On PostgreSQL each is one prepared statement over an array per column."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

from sqlalchemy import RowMapping, Table, Text, bindparam, insert, select, text, tuple_, update
from sqlalchemy.dialects import sqlite
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_projections.rows import Row

OnConflict = Literal["fail", "replace", "add"]
_KEYS_PER_SQLITE_SELECT = 500


async def write_rows(
    connection: AsyncConnection, table: Table, rows: Sequence[Row], on_conflict: OnConflict = "fail"
) -> None:
    if not rows:
        return
    if connection.dialect.name == "postgresql":
        await connection.exec_driver_sql(_insert_sql(table, on_conflict), _arrays(rows))
        return
    statement: Any = insert(table)
    if on_conflict != "fail":
        statement = sqlite.insert(table)
        changes = {name: statement.excluded[name] for name in _other_columns(table)}
        if on_conflict == "add":
            changes = {name: table.c[name] + value for name, value in changes.items()}
        statement = statement.on_conflict_do_update(index_elements=_key_columns(table), set_=changes)
    names = table.columns.keys()
    await connection.execute(statement, [dict(zip(names, row, strict=True)) for row in rows])


async def update_rows(
    connection: AsyncConnection, table: Table, match: tuple[str, ...], change: tuple[str, ...], rows: Sequence[Row]
) -> int:
    """Each row holds the values to match, then those to set. Returns how many rows matched."""
    if not rows:
        return 0
    if connection.dialect.name == "postgresql":
        return (await connection.exec_driver_sql(_update_sql(table, match, change), _arrays(rows))).rowcount
    names = [f"p{index}" for index in range(len(match) + len(change))]
    statement = (
        update(table)
        .where(*(table.c[column] == bindparam(name) for column, name in zip(match, names, strict=False)))
        .values({column: bindparam(name) for column, name in zip(change, names[len(match) :], strict=True)})
    )
    return (await connection.execute(statement, [dict(zip(names, row, strict=True)) for row in rows])).rowcount


async def select_rows(
    connection: AsyncConnection, table: Table, keys: Sequence[Row], selected: str = "*"
) -> list[RowMapping]:
    """The rows that have these primary keys."""
    if not keys:
        return []
    if connection.dialect.name == "postgresql":
        return list((await connection.exec_driver_sql(_select_sql(table, selected), _arrays(keys))).mappings())
    found: list[RowMapping] = []
    columns = list(table.primary_key)
    query = select(table) if selected == "*" else select(text(selected)).select_from(table)
    for start in range(0, len(keys), _KEYS_PER_SQLITE_SELECT):
        some = keys[start : start + _KEYS_PER_SQLITE_SELECT]
        # SQLite uses no index for a list of tuples, but does for the lists of their first two parts.
        narrowing = [column.in_({key[index] for key in some}) for index, column in enumerate(columns[:2])]
        found += (await connection.execute(query.where(*narrowing, tuple_(*columns).in_(some)))).mappings()
    return found


async def in_portions(connection: AsyncConnection, table: Table, keys: Sequence[Row], most: int) -> list[list[Row]]:
    """Cuts the keys into runs whose rows hold about `most` bytes of text. Those without a row are in the first."""
    length = 'octet_length("{}")' if connection.dialect.name == "postgresql" else 'length(CAST("{}" AS BLOB))'
    texts = [f"coalesce({length.format(it.name)}, 0)" for it in table.columns if isinstance(it.type, Text)]
    names = _key_columns(table)
    rows = await select_rows(connection, table, keys, f"{', '.join(names)}, {' + '.join(texts)} AS size")
    sizes = {tuple(row[name] for name in names): row["size"] for row in rows}
    portions, size = [[key for key in keys if key not in sizes]], 0
    for key, more in sizes.items():
        if (size := size + more) > most:
            portions.append([])
            size = more
        portions[-1].append(key)
    return portions


def _arrays(rows: Sequence[Row]) -> list[Row]:
    return [tuple(zip(*rows, strict=True))]


def _key_columns(table: Table) -> list[str]:
    return table.primary_key.columns.keys()


def _other_columns(table: Table) -> list[str]:
    return [column.name for column in table.columns if not column.primary_key]


def _unnest(table: Table, columns: Sequence[str]) -> str:
    from sqlalchemy.dialects.postgresql.asyncpg import dialect

    types = [table.c[name].type.compile(dialect()).partition(" COLLATE")[0] for name in columns]  # type: ignore[no-untyped-call]
    arrays = ", ".join(f"${number}::{kind}[]" for number, kind in enumerate(types, 1))
    return f"unnest({arrays}) AS given ({', '.join(f'p{index}' for index in range(len(columns)))})"


def _pairs(columns: Sequence[str], first: int = 0) -> list[str]:
    return [f'"{name}" = given.p{index}' for index, name in enumerate(columns, first)]


@lru_cache
def _insert_sql(table: Table, on_conflict: OnConflict) -> str:
    columns = table.columns.keys()
    quoted = ", ".join(f'"{name}"' for name in columns)
    sql = f"INSERT INTO {table.name} AS old ({quoted}) SELECT * FROM {_unnest(table, columns)}"
    if on_conflict == "fail":
        return sql
    template = '"{0}" = excluded."{0}"' + (' + old."{0}"' if on_conflict == "add" else "")
    changes = ", ".join(map(template.format, _other_columns(table)))
    return f"{sql} ON CONFLICT ({', '.join(_key_columns(table))}) DO UPDATE SET {changes}"


@lru_cache
def _update_sql(table: Table, match: tuple[str, ...], change: tuple[str, ...]) -> str:
    changes, matches = ", ".join(_pairs(change, len(match))), " AND ".join(_pairs(match))
    return f"UPDATE {table.name} SET {changes} FROM {_unnest(table, (*match, *change))} WHERE {matches}"


@lru_cache
def _select_sql(table: Table, selected: str) -> str:
    # The LIMIT forces a look-up per key. Planned while the table was small, a join would go on scanning it.
    keys = _key_columns(table)
    row = f"SELECT {selected} FROM {table.name} WHERE {' AND '.join(_pairs(keys))} LIMIT 1"
    return f"SELECT found.* FROM {_unnest(table, keys)}, LATERAL ({row}) AS found"
