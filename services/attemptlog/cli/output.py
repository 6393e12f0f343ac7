"""Printing results as a table, JSON, JSON Lines or CSV. Users' text never acts as a control code or a formula."""

import codecs
import csv
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Annotated, Any

import msgspec
import typer
from rich.cells import cell_len

from attemptlog_events.records import Decision
from attemptlog_events.task import Task


class Format(StrEnum):
    table = "table"
    json = "json"
    jsonl = "jsonl"
    csv = "csv"


Output = Annotated[Format, typer.Option("--output", "-o", case_sensitive=False, help="The format of the output.")]
Item = Mapping[str, Any]
Columns = Mapping[str, Callable[[Item], object]]

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# What a spreadsheet would take for a formula, or turn into a number, a date or a truth value. Our own times may turn.
_NOT_TAKEN_AS_TEXT = re.compile(
    r"\s*[-=+@\uff1d\uff0b\uff0d\uff20]|(true|false)\Z"
    r"|(?!\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\Z)[-\d\s.,/:%$()]+(e[-+]?\d+)?\Z",
    re.IGNORECASE,
)


def printable(value: object) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(value))


def amount(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def note(message: str) -> None:
    """Progress and errors go to standard error."""
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


def print_json(value: object, *, indent: bool = True) -> None:
    encoded = msgspec.json.encode(value)
    sys.stdout.flush()
    sys.stdout.buffer.write((msgspec.json.format(encoded) if indent else encoded) + b"\n")


def print_items(items: Iterable[Item], columns: Columns, output: Format) -> None:
    if output is Format.jsonl:
        for item in items:
            sys.stdout.buffer.write(msgspec.json.encode(item) + b"\n")
    elif output is Format.json:
        print_json(list(items))
    else:
        print_rows(list(columns), ([cell(item) for cell in columns.values()] for item in items), output)
    sys.stdout.flush()


def print_rows(headings: Sequence[str], rows: Iterable[Sequence[object]], output: Format) -> None:
    (print_csv if output is Format.csv else print_table)(headings, rows)


def print_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Excel needs the byte order mark to read UTF-8. Text is quoted, for readers that also split at semicolons."""
    sys.stdout.flush()
    out = codecs.getwriter("utf-8-sig")(sys.stdout.buffer)
    csv.writer(out).writerow(headings)
    csv.writer(out, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = "\n".join(map(printable, re.split(r"\r?\n", str(value))))
    return f"'{text}" if _NOT_TAKEN_AS_TEXT.match(text) else text


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Never wraps or shortens a cell, so that ids can be copied and searched for."""
    cells = [list(headings), *(["-" if value is None else printable(value) for value in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        line = "  ".join(text + " " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True))
        print(typer.style(line.rstrip(), bold=True) if number == 0 and sys.stdout.isatty() else line.rstrip())


def print_decisions(decisions: Iterable[Decision], output: Format) -> None:
    if output is Format.jsonl:
        sys.stdout.buffer.writelines(decision.to_json() + b"\n" for decision in decisions)
        sys.stdout.flush()
    else:
        print_items((msgspec.json.decode(decision.to_json()) for decision in decisions), DECISION_COLUMNS, output)


def task_in(item: Item) -> Task:
    return Task(item["dag_id"], item["run_id"], item["task_id"], item["map_index"])


def state_in(item: Item) -> str:
    return str(item["state"] or "null")


def to_the_second(time: str | None) -> str | None:
    return time and time[:19].replace("T", " ")


def _archived(decision: Item) -> str | None:
    old = decision["archived"]
    return old and f"try {old['try_number']} ({old['archive_reason']}, {old['stop_evidence']})"


DECISION_COLUMNS: Columns = {
    "at (UTC)": lambda it: to_the_second(it["at"]),
    "task": lambda it: it["task"] and task_in(it["task"]),
    "command": lambda it: it["type"],
    "outcome": lambda it: it["outcome"] + (f": {it['reason']}" if it["reason"] else ""),
    "try": lambda it: it["live"] and it["live"]["try_number"],
    "state": lambda it: it["live"] and state_in(it["live"]),
    "attempt": lambda it: it["live"] and it["live"]["attempt_id"],
    "archived": _archived,
    "message": lambda it: it["message"] or "",
}
