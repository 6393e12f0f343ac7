"""The command that lists the live workers."""

from attemptlog.base.settings import Settings
from attemptlog.cli.app import command
from attemptlog.cli.output import Columns, Format, Item, Output, print_items, task_in, to_the_second


def _slots(worker: Item) -> str:
    slots = "?" if worker["slots"] is None else worker["slots"]
    return f"{len(worker['tasks'])}/{slots}{', draining' * worker['draining']}"


_COLUMNS: Columns = {
    "worker": lambda it: it["name"],
    "queues": lambda it: ", ".join(it["queues"] or ()) or None,
    "slots": _slots,
    "seen (UTC)": lambda it: to_the_second(it["seen_at"]),
    "allows": lambda it: ", ".join(it["allow"]) or None,
    "tasks": lambda it: ", ".join(str(task_in(held["task"])) for held in it["tasks"]) or None,
}


@command()
async def workers(settings: Settings, output: Output = Format.table) -> None:
    """List the live workers, with their queues, slots and tasks."""
    from attemptlog import Client

    async with Client.through_api(settings) as client:
        print_items([it.model_dump(mode="json") for it in await client.workers()], _COLUMNS, output)
