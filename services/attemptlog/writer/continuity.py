"""Checking that the topics are still this stream's, and the commands still the ones that were decided."""

from attemptlog.base.errors import AttemptlogError, MissingRecords
from attemptlog.log.interface import Headers, Log, Record, Stream, header
from attemptlog.log.layout import STREAM_ID
from attemptlog.state.store import LastCommand
from attemptlog_events.chain import Checkpoint, digest, read_record

# Like STREAM_ID, it is on the last record of a batch of decisions, and is not hashed.
COMMAND_TIME = "attemptlog-command-time"


class Contradiction(AttemptlogError):
    """A topic holds other records than it should."""


def closing_headers(log: Log, source: Record) -> Headers:
    return (STREAM_ID, log.stream_id.encode()), (COMMAND_TIME, b"%d" % source.timestamp)


async def verify_stream(log: Log, partition: int, decisions: range) -> None:
    last = await _record_at(log, "decisions", partition, decisions[-1]) if decisions else None
    if last is not None and (named := header(last, STREAM_ID)) and named != log.stream_id.encode():
        raise Contradiction(
            f"decisions partition {partition} belongs to stream {named.decode(errors='replace')!r},"
            f" but the layout is that of stream {log.stream_id!r}"
        )


async def last_command_of(log: Log, head: Checkpoint) -> LastCommand | None:
    """As the head's record names it."""
    if (record := await _record_at(log, "decisions", head.partition, head.offset)) is None:
        return None
    _, link = read_record(head.partition, head.offset, record.value or b"")
    log_time = header(record, COMMAND_TIME) or b""
    return LastCommand(link.command_digest, int(log_time) if log_time.removeprefix(b"-").isdigit() else None)


async def verify_commands(log: Log, head: Checkpoint, last: LastCommand | None) -> range:
    """Raises if the commands were cut short or replaced. Returns the offsets that are held."""
    partition, offset = head.partition, head.command_offset
    held = (await log.bounds("commands", [partition]))[partition]
    if offset >= held.stop:
        raise MissingRecords("commands", partition, held.stop, held)
    if last is not None and offset >= held.start:
        found = await _record_at(log, "commands", partition, offset)
        # Publishers may well send the same bytes to a new topic, but not at the same time.
        if found is None or digest(found.value or b"") != last.digest or last.log_time not in (None, found.timestamp):
            raise Contradiction(
                f"commands partition {partition}, offset {offset}: the command is not the one that was decided;"
                " the topic was truncated or created again"
            )
    return held


async def first_undecided(log: Log, head: Checkpoint, commands: range) -> int:
    """Where to go on reading. Raises if what has expired since the last decided command may have been commands."""
    offset = head.command_offset + 1
    if offset < commands.start and await log.past_markers("writer", head.partition, offset) < commands.start:
        raise MissingRecords("commands", head.partition, offset, commands)
    return max(offset, commands.start)


async def _record_at(log: Log, stream: Stream, partition: int, offset: int) -> Record | None:
    found = [record async for records in log.scan(stream, partition, range(offset, offset + 1)) for record in records]
    return found[0] if found else None
