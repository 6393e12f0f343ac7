"""What a trim asks of the notifier. `sequence` is the chain's number for the last decision that is to go."""

from contextlib import aclosing

from attemptlog.log.decisions import held_offsets
from attemptlog.log.interface import Log
from attemptlog.notifier.positions import read_position
from attemptlog.notifier.topic import event_in
from attemptlog_events.cloud_events import sequence_of


async def who_is_behind(log: Log, partition: int, sequence: int) -> list[str]:
    """Those who still need one of these decisions, or an event that was made from one."""
    position = await read_position(log, partition)
    if position is None:
        return []
    if position.published is None:
        return ["the notifier"] if await held_offsets(log, partition) else []
    if position.published.sequence < sequence:
        return ["the notifier"]
    old, last = await _events_through(log, partition, sequence), sequence_of(sequence)
    return [
        f"the webhook {name}"
        for name, cursor in position.webhooks.items()
        if name in position.configured and cursor.sequence < last and max(cursor.offset, old.start) < old.stop
    ]


async def trim_events(log: Log, partition: int, sequence: int) -> int:
    """Deletes the events that were made from these decisions, and returns their number."""
    if not await log.has("events"):
        return 0
    if old := await _events_through(log, partition, sequence):
        await log.trim("events", partition, old.stop)
    return len(old)


async def _events_through(log: Log, partition: int, sequence: int) -> range:
    held, last = (await log.bounds("events", [partition]))[partition], sequence_of(sequence)
    async with aclosing(log.scan("events", partition, held)) as batches:
        async for records in batches:
            for record in records:
                if (event := event_in(record)) is not None and event.sequence > last:
                    return range(held.start, record.offset)
    return held
