"""The `decisions` command."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer

from attemptlog.base.settings import Settings
from attemptlog.cli import options
from attemptlog.cli.app import command
from attemptlog.cli.output import DECISION_COLUMNS, Columns, Format, Output, note, print_items
from attemptlog.cli.read import explained
from attemptlog_events.deeds import deed_of
from attemptlog_events.records import Decision

Actor = Annotated[str | None, typer.Option(help="Only what this actor did.", rich_help_panel="Filters")]
Types = Annotated[
    list[str] | None,
    typer.Option("--type", help="Only this command, such as `clear`. May be repeated.", rich_help_panel="Filters"),
]
_COLUMNS: Columns = {
    **{name: DECISION_COLUMNS[name] for name in ("at (UTC)", "task")},
    "command": lambda it: it["deed"]["type"],
    "actor": lambda it: it["deed"]["actor"],
    "outcome": DECISION_COLUMNS["outcome"],
    "note": lambda it: it.get("note"),
    "what happened": lambda it: it["explanation"],
}


@command()
async def decisions(
    settings: Settings,
    actor: Actor = None,
    types: Types = None,
    dag_id: options.DagFilter = None,
    since: options.Since = None,
    until: options.Until = None,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many decisions.")] = None,
    output: Output = Format.table,
) -> None:
    """Search the decisions of all tasks, newest first. Clears and marks made in Airflow count as their users'."""
    from attemptlog import Client

    options.require_utf8(actor, dag_id, *types or ())
    kinds = [kind.strip().lower().replace("_", "-") for listed in types or () for kind in listed.split(",")]
    first, end = options.time_range(since, until)
    found: list[Decision] = []
    matched = False
    async with Client.through_api(settings) as client:
        async for it in client.search_decisions(limit, actor=actor, type=kinds, dag_id=dag_id, since=first, until=end):
            matched = True
            if output is Format.jsonl:
                print_items(_items([it]), _COLUMNS, output)
            else:
                found.append(it)
    print_items(_items(found), _COLUMNS, output)
    if not matched:
        exact = "; --actor and --dag-id take an exact name, in its own case, and no pattern" if actor or dag_id else ""
        note(f"no decision matches{exact}")


def _items(found: Iterable[Decision]) -> Iterable[dict[str, Any]]:
    return (explained(it) | {"deed": deed_of(it)._asdict()} for it in found)
