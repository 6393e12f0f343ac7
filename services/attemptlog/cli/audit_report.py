"""An audit's report and progress, for people and as JSON."""

import itertools
import sys
import time
from collections.abc import Callable, Iterator

import msgspec

from attemptlog.cli.output import Format, amount, note, print_csv, print_table, printable
from attemptlog.tools.audit.report import Finding, Report, Stop
from attemptlog_events.times import format_time

_VALUE_CHARACTERS = 200
_OK = "OK: no difference found."
_EVIDENCE = {
    "presumed": "",
    "worker_report": " reported its end",
    "supervisor_ack": " acknowledged its stop",
    "executor_event": " was reported gone by its executor",
}
_PARTITION_HEADINGS = ("partition", "records", "older rules", "forwarded", "undecided", "tables behind", "head")


def progress(name: str, total: int | None) -> Callable[[int], None]:
    """Reports now and then, so a short run says nothing."""
    interval = 1 if sys.stderr.isatty() else 5
    done, due = 0, time.monotonic() + interval

    def advance(count: int) -> None:
        nonlocal done, due
        done += count
        if time.monotonic() >= due:
            due = time.monotonic() + interval
            note(f"{name}: {done:,}" + (f" of {total:,} ({done / total:.0%})" if total else ""))

    return advance


def print_report(report: Report, presumed: Iterator[Stop], alive: Iterator[Stop], output: Format) -> None:
    """The stops are streamed, as there is no bound on their number."""
    others = (stop for stop in alive if stop.evidence != "presumed")
    if output is Format.table:
        _print_for_people(report, presumed, others)
    elif output is Format.csv:
        print_csv(("kind", "task", "what"), _rows(report, itertools.chain(presumed, others)))
    else:
        _print_json(report, {b"presumed_stops": presumed, b"alive_after_stop": alive}, indent=output is Format.json)
    sys.stdout.flush()


def describe(finding: Finding) -> str:
    place = {
        "partition": finding.partition,
        "offset": finding.offset,
        "task": finding.task,
        "table": finding.table,
        "field": finding.field,
    }
    text = ", ".join(f"{name} {value}" for name, value in place.items() if value is not None) + f": {finding.problem}"
    if finding.expected is not None or finding.found is not None:
        text += f" (expected {_shown(finding.expected)}, found {_shown(finding.found)})"
    return printable(text)


def _shown(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= _VALUE_CHARACTERS else f"{text[:_VALUE_CHARACTERS]}..."


def _rows(report: Report, stops: Iterator[Stop]) -> Iterator[tuple[object, ...]]:
    for finding in report.findings:
        yield "finding", finding.task, describe(finding)
    for stop in stops:
        yield "alive after stop" if stop.signs_of_life else "presumed stop", stop.task, _describe_stop(stop)
    for what in report.not_covered:
        yield "not covered", None, what
    yield "result", None, " ".join([*_totals(report), _OK if report.ok else "FAILED."])


def _print_json(report: Report, lists: dict[bytes, Iterator[Stop]], *, indent: bool) -> None:
    write, encoded = sys.stdout.buffer.write, msgspec.json.encode(report)
    outer, inner = (b"\n  ", b"\n    ") if indent else (b"", b"")
    write((msgspec.json.format(encoded) if indent else encoded)[:-1].rstrip())
    for name, stops in lists.items():
        write(b',%b"%b": [' % (outer, name))
        for number, stop in enumerate(stops):
            write((b"," if number else b"") + inner + msgspec.json.encode(stop))
        write(b"]")
    write(outer[:1] + b"}\n")


def _print_stops(title: str, stops: Iterator[Stop]) -> None:
    first = next(stops, None)
    print(f"\n{title}:" + (" none" if first is None else ""))
    for stop in itertools.chain([first] if first else [], stops):
        print(f"  {printable(_describe_stop(stop))}")


def _print_for_people(report: Report, presumed: Iterator[Stop], others: Iterator[Stop]) -> None:
    rows = [
        (it.partition, it.records, it.older_rules, it.forwarded, it.undecided, it.tables_behind, it.head)
        for it in report.partitions
    ]
    print_table(_PARTITION_HEADINGS, rows)
    _print_stops("Presumed stops", presumed)
    _print_stops("Signs of life after other stops", others)
    if report.not_covered:
        print("\nNot covered:", *report.not_covered, sep="\n  ")
    print("", *_totals(report), sep="\n")
    if report.ok:
        print(_OK)
        return
    print(f"FAILED. First difference: {describe(report.findings[0])}")
    for finding in report.findings[1:]:
        print(f"  also: {describe(finding)}")


def _totals(report: Report) -> Iterator[str]:
    decided = amount(report.commands - report.older_rules, "command")
    yield f"Decided {decided} again and compared {amount(report.rows, 'table row')}."
    if report.older_rules:
        yield f"{report.older_rules:,} decisions were made under older rules: checked, but not decided again."
    if report.logs_verified == 1:
        yield "1 log matches its digest."
    elif report.logs_verified:
        yield f"{report.logs_verified:,} logs match their digests."
    if report.heads_verified:
        yield f"The chains still hold {report.heads_verified:,} of the earlier heads given."


def _describe_stop(stop: Stop) -> str:
    text = f"{stop.task} try {stop.try_number} (pid {stop.pid} on {stop.hostname})"
    text += f"{_EVIDENCE[stop.evidence]} at {format_time(stop.at)}; "
    text += "not replaced" if stop.replaced_at is None else f"replaced at {format_time(stop.replaced_at)}"
    if (last := stop.last_sign_of_life) is None:
        return f"{text}; not heard from since"
    return f"{text}; STILL ALIVE: {stop.signs_of_life} later signs, the last a {last.type} at {format_time(last.at)}"
