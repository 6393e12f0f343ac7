"""The `locks` command."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from attemptlog.base.settings import Settings
from attemptlog.cli.app import command
from attemptlog.cli.output import Format, Output, note, print_items, print_rows

if TYPE_CHECKING:
    from attemptlog.client.lock_views import LockView

_HEADINGS = ("lock", "slots taken", "task", "is", "since (UTC)")


@command()
async def locks(settings: Settings, output: Output = Format.table) -> None:
    """List who holds each lock, and who waits for it in the order of their turns."""
    from attemptlog.client.client import Client

    async with Client.through_api(settings) as client:
        found = await client.locks()
    if output in (Format.json, Format.jsonl):
        print_items((lock.model_dump(mode="json") for lock in found), {}, output)
    elif found or output is Format.csv:
        print_rows(
            _HEADINGS,
            [(it.name, f"{len(it.holders)} of {it.limit}", *row) for it in found for row in _rows(it)],
            output,
        )
    else:
        note("no lock is held or waited for")


def _rows(lock: "LockView") -> Iterator[tuple[object, ...]]:
    for holder in lock.holders:
        what = f"try {holder.try_number} is {holder.state}" if holder.state else "about to be released"
        yield holder.task, f"holding ({what})", f"{holder.since:%Y-%m-%d %H:%M:%S}"
    for waiter in lock.waiters:
        yield waiter.task, f"waiting (priority {waiter.priority})", f"{waiter.since:%Y-%m-%d %H:%M:%S}"
    if more := lock.waiting - len(lock.waiters):
        yield f"and {more} more", "waiting", None
