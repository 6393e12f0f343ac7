"""What every kind of source offers, and reading its rows as typed values."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from attemptlog.base.errors import BadInput
from attemptlog.tools.airflow_import import cells

Reader = Callable[[Any], Any]


class Source(Protocol):
    # Safe to show: it holds no password.
    name: str
    # Whether a time without a zone is known to be in UTC.
    stores_utc: bool
    # Whether a table that had no rows is simply absent.
    omits_empty_tables: bool

    async def columns(self, table: str) -> Collection[str] | None:
        """None if the source lacks the table."""

    def rows(self, table: str, columns: Sequence[str]) -> AsyncIterator[tuple[str, Sequence[Any]]]:
        """Each row's place, for messages, and its values."""


@dataclass
class TableReader:
    source: Source
    # The tables in which a time without a zone was taken as UTC.
    zoneless: set[str] = field(default_factory=set)

    async def read(
        self, table: str, required: Mapping[str, Reader], optional: Mapping[str, Reader]
    ) -> AsyncIterator[dict[str, Any]]:
        """Rows without their null values. In a name, the text NULL is no null."""
        present = await self.source.columns(table)
        if present is None:
            return
        if missing := [name for name in required if name not in present]:
            raise BadInput(f"{table} has no column {', '.join(missing)}")
        readers = {**required, **{name: read for name, read in optional.items() if name in present}}
        async for place, values in self.source.rows(table, list(readers)):
            row = {}
            for (name, read), value in zip(readers.items(), values, strict=True):
                try:
                    if read in (name_of, run_id_of, needed_integer) or not cells.is_null(value):
                        row[name] = self._zoned(table, read(value))
                except ValueError as error:
                    # JSON columns may hold secrets.
                    shown = "" if read in (cells.document, cells.binary) else f" {value!r:.60}"
                    raise BadInput(f"{place}: {name}{shown} {error}") from None
            yield row

    def _zoned(self, table: str, value: Any) -> Any:
        if not isinstance(value, datetime):
            return value
        if value.tzinfo is None and not self.source.stores_utc:
            self.zoneless.add(table)
        return cells.in_utc(value)


def run_id_of(value: object) -> str:
    """A run id is free text, so its spaces count."""
    if value is None or not cells.word(value):
        raise ValueError("is empty, though every row needs one; remove any total or note below the table")
    return str(value)


def name_of(value: object) -> str:
    return run_id_of(value).strip()


def needed_integer(value: object) -> int:
    return cells.integer(name_of(value))
