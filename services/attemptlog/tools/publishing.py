"""Publishing many commands, straight to Kafka where the settings name it and otherwise through the API."""

from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from uuid import UUID

from attemptlog.base.errors import BadInput, NotFound, Unavailable
from attemptlog.base.settings import Settings
from attemptlog.client.client import Client
from attemptlog.client.outgoing import prepare
from attemptlog.tools.command_file import Entry, omits_task, read_entries, source_name
from attemptlog_events.commands import Command
from attemptlog_events.decoding import InvalidCommand, decode_command
from attemptlog_events.records import Decision
from attemptlog_events.task import Task

_WINDOW = 5000
_PROBLEMS_SHOWN = 20
_STAND_IN_TASK = {"dag_id": "-", "run_id": "-", "task_id": "-"}


def sender(settings: Settings) -> Client:
    return Client(settings=settings) if settings.kafka_bootstrap_servers else Client.through_api(settings)


async def check_file(settings: Settings, path: Path) -> list[Command]:
    """Every command of the file, or BadInput with every line that is wrong."""
    commands: list[Command] = []
    taskless: list[tuple[int, Entry]] = []
    problems: list[str] = []
    for entry in read_entries(path):
        try:
            if omits_task(entry.document):
                taskless.append((len(commands), entry))
                commands.append(prepare(entry.document | {"task": _STAND_IN_TASK}))
            else:
                commands.append(prepare(decode_command(entry.text.encode())))
        except InvalidCommand as error:
            problems.append(f"{source_name(path)}, line {entry.line}: {error}")
    if problems:
        more = [f"and {len(problems) - _PROBLEMS_SHOWN} more"] if len(problems) > _PROBLEMS_SHOWN else []
        raise BadInput("\n".join([*problems[:_PROBLEMS_SHOWN], *more, "nothing was sent"]))
    if taskless:
        await _fill_in_tasks(settings, path, commands, taskless)
    return commands


async def publish_commands(
    settings: Settings, commands: Sequence[Command], *, wait: bool
) -> AsyncIterator[list[Decision]]:
    async with sender(settings) as client:
        if client.sends_through_api:
            try:
                await client.api.request("GET", "/healthz")
            except Unavailable as error:
                raise Unavailable(f"{error}\nnothing was sent") from None
        for start in range(0, len(commands), _WINDOW):
            window = commands[start : start + _WINDOW]
            try:
                if wait:
                    yield await client.send_all(window)
                else:
                    await client.publish(window)
            except Unavailable as error:
                unknown = f"commands {start + 1} to {start + len(window)} of {len(commands)} may or may not be stored"
                raise Unavailable(f"{error}\n{unknown}; earlier ones are, and later ones were not sent") from None


async def _fill_in_tasks(
    settings: Settings, path: Path, commands: list[Command], taskless: list[tuple[int, Entry]]
) -> None:
    tasks: dict[UUID | None, Task] = {}
    async with Client.through_api(settings) as client:
        for index, entry in taskless:
            attempt_id = commands[index].attempt_id
            if attempt_id not in tasks:
                try:
                    tasks[attempt_id] = (await client.find_attempt(str(attempt_id))).task
                except NotFound as error:
                    where = f"{source_name(path)}, line {entry.line}"
                    raise NotFound(f"{where}: attempt_id: {error}; nothing was sent") from None
            commands[index] = prepare(entry.document | {"task": tasks[attempt_id]})
