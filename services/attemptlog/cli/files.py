"""The commands that take a command file, and the one that describes its format."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from attemptlog.base.settings import Settings
from attemptlog.cli.app import command
from attemptlog.cli.output import Format, Output, note, print_decisions, print_json
from attemptlog.tools.command_file import source_name
from attemptlog_events.records import Decision

File = Annotated[Path, typer.Argument(help="JSON Lines or a JSON array; - is standard input.", allow_dash=True)]
Replayed = Annotated[
    str, typer.Argument(help="JSON Lines or a JSON array; - is standard input. Or where `trim --save` saved records.")
]


class Document(StrEnum):
    commands = "commands"
    decisions = "decisions"
    events = "events"
    asyncapi = "asyncapi"


@command()
async def publish(
    settings: Settings,
    file: File,
    wait: Annotated[bool, typer.Option("--wait", help="Print the decisions; exit 1 if any is a rejection.")] = False,
    output: Output = Format.table,
) -> None:
    """Check a whole file of commands, then append it to the stream."""
    from attemptlog.tools.publishing import check_file, publish_commands

    commands = await check_file(settings, file)
    decisions: list[Decision] = []
    try:
        async for decided in publish_commands(settings, commands, wait=wait):
            decisions += decided
    finally:
        if wait and (decisions or not commands):
            print_decisions(decisions, output)
    if not wait:
        note(f"published {len(commands)} commands")
    elif not all(decision.accepted for decision in decisions):
        raise typer.Exit(1)


@command()
def replay(settings: Settings, file: Replayed, output: Output = Format.table) -> None:
    """Decide a file of commands offline, with no service, and print the decisions."""
    if "://" not in file and not Path(file, "layout.json").exists():
        _replay(Path(file), output)
        return
    from attemptlog.base.loop import run
    from attemptlog.tools.scratch import scratch_folder

    with scratch_folder() as folder:
        run(_export_saved(file, exported := folder / "saved.jsonl"))
        _replay(exported, output)


async def _export_saved(saved: str, target: Path) -> None:
    from attemptlog.tools.export import Selection, export_lines

    with target.open("wb") as file:
        async for line in export_lines(None, Selection(), note, saved=saved):
            file.write(line + b"\n")


def _replay(file: Path, output: Format) -> None:
    from attemptlog.tools.replay import replay

    def decisions() -> Iterator[Decision]:
        for line, decision in replay(file, note):
            if decision.reason == "invalid":
                note(f"{source_name(file)}, line {line}: {decision.message}")
            yield decision

    print_decisions(decisions(), output)


@command()
def schema(document: Document) -> None:
    """Print the JSON Schema of a topic, or the AsyncAPI document of both."""
    from attemptlog.api import schemas

    makers = {"commands": schemas.command_schema, "decisions": schemas.decision_schema, "events": schemas.event_schema}
    print_json(schemas.asyncapi() if document is Document.asyncapi else makers[document]())
