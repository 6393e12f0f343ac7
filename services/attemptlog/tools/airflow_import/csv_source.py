"""A folder of CSV exports, named after their tables, as psql or Airflow writes them or a spreadsheet saves them."""

import csv
import re
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Final, TextIO

from attemptlog.base.errors import BadInput
from attemptlog.tools.text_files import open_text

_DELIMITERS: Final = ",;\t|"
_TITLE_LINES: Final = 20
_LONGEST_CELL: Final = 2**30
_REVISION_TABLE: Final = "alembic_version"
# Every table that is read has one of these, so they tell the header from a title above it.
_HEADINGS: Final = frozenset({"dag_id", "ti_id", "classpath", "node_id", "dag_version_id"})
# `airflow db export-archived` writes a file for each table, run of `db clean` and batch.
_ARCHIVE: Final = re.compile(r"_airflow_deleted__(\w+?)__[0-9]{14}(?:__b[0-9]+)?")
_NOT_TEXT: Final = {
    b"PK\x03\x04": "a workbook or a zip file",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\x1f\x8b": "gzipped",
}
_UNDECODED: Final = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    names: list[str]
    padded: bool


class CsvSource:
    stores_utc = False

    def __init__(self, folder: Path) -> None:
        self.name = str(folder)
        try:
            self._files = sorted(folder.iterdir())
        except OSError as error:
            raise BadInput(f"cannot read {folder}: {error.strerror}") from None
        self.omits_empty_tables = all(_archived_table(path) for path in self._paths("task_instance"))
        csv.field_size_limit(_LONGEST_CELL)

    async def columns(self, table: str) -> Collection[str] | None:
        if not (paths := self._paths(table)):
            return None
        if table == _REVISION_TABLE:
            return ["version_num"]
        names = set()
        for path in paths:
            with _lines(path) as lines:
                names.update(_header(path, lines).names)
        return names

    async def rows(self, table: str, columns: Sequence[str]) -> AsyncIterator[tuple[str, Sequence[str]]]:
        for path in self._paths(table):
            with _lines(path) as lines:
                for row in _revisions(path, lines) if table == _REVISION_TABLE else _rows(path, lines, columns):
                    yield row

    def _paths(self, table: str) -> list[Path]:
        found = []
        for stem in sorted({it.stem.lower() for it in self._files if table in (it.stem.lower(), _archived_table(it))}):
            named = [path for path in self._files if path.stem.lower() == stem]
            readable = [path for path in named if path.suffix.lower() in (".csv", ".tsv", ".txt")]
            if len(readable) > 1:
                raise BadInput(f"{readable[0]} and {readable[1].name} are both named after {table}; remove one")
            if not readable:
                raise BadInput(f"{named[0]} is not a CSV file; save it as {stem}.csv, in UTF-8")
            found += readable
        return found


def _archived_table(path: Path) -> str | None:
    return match[1] if (match := _ARCHIVE.fullmatch(path.stem.lower())) else None


@contextmanager
def _lines(path: Path) -> Iterator[Iterator[str]]:
    try:
        with path.open("rb") as raw:
            start = raw.read(4)
        for mark, kind in _NOT_TEXT.items():
            if start.startswith(mark):
                raise BadInput(f"{path} is {kind}, not CSV; save it as CSV in UTF-8")
        with open_text(path, newline="") as file:
            yield _decoded(path, file)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise BadInput(f"{path} is damaged UTF-16; save it as CSV in UTF-8") from None


def _decoded(path: Path, file: TextIO) -> Iterator[str]:
    """Guessing a code page could rename a run, so other encodings are refused."""
    for number, line in enumerate(file, 1):
        if "\0" in line:
            raise BadInput(f"{path}, line {number}: holds a NUL, so it is damaged or in UTF-16; save it in UTF-8")
        if not line.isascii() and _UNDECODED.search(line):
            raise BadInput(f"{path}, line {number}: the encoding is not UTF-8; save the file as CSV in UTF-8")
        yield line


def _header(path: Path, lines: Iterator[str]) -> _Header:
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for delimiter in _DELIMITERS:
            headings = line.rstrip("\r\n").split(delimiter)
            names = [_column_name(heading) for heading in headings]
            if len(names) > 1 and _HEADINGS.intersection(names):
                return _Header(number, delimiter, names, any(heading != heading.strip() for heading in headings))
    raise BadInput(f"{path} has no header row with Airflow's column names; export it with one")


def _column_name(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().strip("\ufeff\"'").strip().lower())


def _rows(path: Path, lines: Iterator[str], columns: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    header = _header(path, lines)
    if repeated := [name for name in columns if header.names.count(name) > 1]:
        raise BadInput(f"{path} has more than one column {repeated[0]}")
    if absent := [name for name in columns if name not in header.names]:
        raise BadInput(f"{path} has no column {absent[0]}, unlike its table's other files; import each release apart")
    positions = [header.names.index(name) for name in columns]
    width = max(position for position, name in enumerate(header.names, 1) if name)
    for line, row in _records(path, lines, header):
        place = f"{path}, line {line}"
        if len(row) < width or any(cell.strip() for cell in row[len(header.names) :]):
            raise BadInput(
                f"{place}: {len(row)} cells under {width} headings; the row is cut short, is a note, or has lost quotes"
            )
        values = [row[position].strip() if header.padded else row[position] for position in positions]
        # Exports that were joined together repeat their header.
        if values[0].lstrip("\ufeff") != columns[0] or values[1:] != list(columns[1:]):
            yield place, values


def _records(path: Path, lines: Iterator[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=header.padded, strict=not header.padded)
    line = header.line + 1
    try:
        for row in reader:
            if any(cell.strip(" \t\x1a") for cell in row):
                yield line, row
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"{path}, line {line}: {error}; a quote is unbalanced or the file is cut short") from None


def _revisions(path: Path, lines: Iterator[str]) -> Iterator[tuple[str, list[str]]]:
    """The revision may stand alone, with no header."""
    for line in islice(lines, _TITLE_LINES):
        revision = line.strip(f"{_DELIMITERS} \r\n\"'").lower()
        if revision and _column_name(revision) not in ("version_num", "sep="):
            yield str(path), [revision]
