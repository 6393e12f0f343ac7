"""Finding the commands that did not do what a test expected of them."""

from contextlib import suppress

from attemptlog.base.errors import AttemptlogError
from attemptlog.base.settings import Settings
from attemptlog.log import open_log
from attemptlog_events.records import Decision, decode_record
from attemptlog_events.task import Task

_SEARCHED_PER_PARTITION = 5000
_SHOWN = 10


async def explain_refusals(settings: Settings, task: Task) -> str:
    """Read from the log, since the tables have nothing on a command that names no task or the wrong one."""
    try:
        refused = sorted(await _recent_refusals(settings), key=lambda decision: decision.at)
    except AttemptlogError as error:
        return f"The decisions cannot be read: {error}"
    own = [it for it in refused if it.task == task]
    astray = [it for it in refused if it.task != task and (it.reason == "invalid" or it.live is None)]
    lines = ["Its rejected commands:", *map(_line, own[-_SHOWN:])] if own else ["No command for it was rejected."]
    if astray:
        lines += ["Invalid commands, and commands for tasks that do not exist:", *map(_line, astray[-_SHOWN:])]
    return "\n".join(lines)


async def _recent_refusals(settings: Settings) -> list[Decision]:
    refused = []
    async with open_log(settings) as log:
        for partition, held in (await log.bounds("decisions", range(log.partitions))).items():
            async for records in log.scan("decisions", partition, held[-_SEARCHED_PER_PARTITION:]):
                for record in records:
                    with suppress(ValueError):
                        if type(read := decode_record(record.value or b"")) is Decision and not read.accepted:
                            refused.append(read)
    return refused


def _line(decision: Decision) -> str:
    subject = f"{decision.type or 'a command'} for {decision.task or 'no task'}"
    return f"  {decision.at:%H:%M:%S} {subject}: {decision.reason}: {decision.message}"
