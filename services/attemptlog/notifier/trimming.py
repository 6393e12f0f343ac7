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
    # By sequence, since a cursor's offset may be one of a topic that has been made anew.
    cursors = {name: cursor for name, cursor in position.webhooks.items() if name in position.configured}
    _, latest = await _events_through(log, partition, sequence) if cursors else (range(0), "")
    return [f"the webhook {name}" for name, cursor in cursors.items() if cursor.sequence < latest]


async def trim_events(log: Log, partition: int, sequence: int) -> int:
    """Deletes the events that were made from these decisions, and returns their number."""
    if not await log.has("events"):
        return 0
    old, _ = await _events_through(log, partition, sequence)
    if old:
        await log.trim("events", partition, old.stop)
    return len(old)


async def _events_through(log: Log, partition: int, sequence: int) -> tuple[range, str]:
    """Their offsets, and the highest of their sequences."""
    held, last, latest = (await log.bounds("events", [partition]))[partition], sequence_of(sequence), ""
    async with aclosing(log.scan("events", partition, held)) as batches:
        async for records in batches:
            for record in records:
                if (event := event_in(record)) is not None:
                    if event.sequence > last:
                        return range(held.start, record.offset), latest
                    latest = max(latest, event.sequence)
    return held, latest
