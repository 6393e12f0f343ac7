"""The report and the progress, for people and as JSON. Findings are printed as they are read."""

import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, Final

import msgspec

from attemptlog.cli.output import Format, note, print_csv, print_items, printable, task_in
from attemptlog.tools.airflow_import.findings import KINDS
from attemptlog.tools.airflow_import.importer import Report
from attemptlog.tools.airflow_import.loading import Progress
from attemptlog.tools.airflow_import.sending import Result

_PROGRESS_SECONDS: Final = 2
_DRY_RESULTS: Final[tuple[Result, ...]] = ("importable", "not_imported")
_RESULTS: Final[tuple[Result, ...]] = ("imported", "imported_earlier", "left_alone", "not_imported")


def occasional_notes() -> Progress:
    next_at = time.monotonic() + _PROGRESS_SECONDS

    def progress(message: str) -> None:
        nonlocal next_at
        if (now := time.monotonic()) >= next_at:
            next_at = now + _PROGRESS_SECONDS
            note(message)

    return progress


def print_report(report: Report, output: Format) -> None:
    if output is Format.table:
        _print_for_people(report)
    elif output is Format.csv:
        rows = ((it["level"], it["kind"], task_in(it["task"]), it["message"]) for it in _findings(report))
        print_csv(("level", "kind", "task", "message"), rows)
        note(printable(", ".join(f"{count:,} {result.replace('_', ' ')}" for result, count in _tasks(report).items())))
    elif output is Format.jsonl:
        print_items(_findings(report), {}, output)
        print_items([{"summary": _summary(report)}], {}, output)
    else:
        write = sys.stdout.buffer.write
        write(b'{"summary": %b,\n"findings": [' % msgspec.json.format(msgspec.json.encode(_summary(report))))
        for number, finding in enumerate(_findings(report)):
            write((b",\n  " if number else b"\n  ") + msgspec.json.encode(finding))
        write(b"\n]}\n")
    sys.stdout.flush()


def _summary(report: Report) -> dict[str, Any]:
    source, counts = report.source, report.workspace.finding_counts()
    return {
        "source": printable(source.name),
        "airflow_version": source.release.series,
        "revision": source.release.revision,
        "already_converted": source.release.converted,
        "dry_run": report.dry_run,
        "live_rows": source.live_rows,
        "history_rows": source.history_rows,
        "tasks": _tasks(report),
        "findings": {kind: counts[kind] for kind in KINDS if kind in counts},
        "warnings": source.warnings,
    }


def _tasks(report: Report) -> dict[Result, int]:
    return {result: report.tasks[result] for result in (_DRY_RESULTS if report.dry_run else _RESULTS)}


def _findings(report: Report) -> Iterator[dict[str, Any]]:
    for kind, (level, _) in KINDS.items():
        for task, message in report.workspace.findings(kind):
            yield {"level": level, "kind": kind, "task": asdict(task), "message": message}


def _print_for_people(report: Report) -> None:
    source, counts = report.source, report.workspace.finding_counts()
    for kind, (level, title) in KINDS.items():
        if kind in counts:
            print(f"{level.replace('_', ' ').capitalize()}, {counts[kind]:,}. {title}")
            for task, message in report.workspace.findings(kind):
                print(printable(f"  {task}: {message}"))
            print()
    for warning in source.warnings:
        print(f"Warning: {warning}")
    numbering = "already has the new try numbers" if source.release.converted else "has the old try numbers"
    print(printable(f"Source: {source.name}, from {source.release}, which {numbering}"))
    print(f"Rows: {source.live_rows:,} live, {source.history_rows:,} in history")
    print("Tasks: " + ", ".join(f"{count:,} {result.replace('_', ' ')}" for result, count in _tasks(report).items()))
    if report.dry_run:
        print("Dry run: nothing was sent.")
