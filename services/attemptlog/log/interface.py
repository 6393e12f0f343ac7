"""The log as the services see it. Kafka and the embedded SQLite file both provide it."""

from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from attemptlog_events import limits

# Of "layout", only partition 0 is used.
Stream = Literal["commands", "decisions", "snapshots", "events", "notifier", "trims", "layout"]
Headers = Sequence[tuple[str, bytes]]
STREAMS: tuple[Stream, ...] = ("commands", "decisions", "snapshots")
NOTIFIER_STREAMS: tuple[Stream, ...] = ("events", "notifier")
# These exist once a notifier, or a trim, has added them.
OPTIONAL_STREAMS: tuple[Stream, ...] = (*NOTIFIER_STREAMS, "trims")

# Generous room for a record's framing and our headers.
_RECORD_OVERHEAD = 96


class Message(NamedTuple):
    value: bytes
    key: bytes | None = None
    headers: Headers = ()


class Record(Protocol):
    @property
    def offset(self) -> int: ...

    @property
    def timestamp(self) -> int:
        """The log time, in milliseconds since 1970."""

    @property
    def key(self) -> bytes | None: ...

    @property
    def value(self) -> bytes | None: ...

    @property
    def headers(self) -> Headers: ...


@dataclass(frozen=True)
class Assignment:
    """The partitions that a subscription has from now on. None of them delivers until it is sought."""

    partitions: frozenset[int]


Batches = dict[int, list[Record]]


class OpenTransaction(NamedTuple):
    # From its first record to the partition's end.
    blocked: range
    producer: str


class Subscription(Protocol):
    async def poll(self) -> Assignment | Batches:
        """Waits for news. An Assignment comes first, and again after every rebalance."""

    def seek(self, partition: int, offset: int) -> None:
        """Delivers the partition from this offset on, and drops what was fetched before."""

    def pause(self, partition: int) -> None: ...

    def resume(self, partition: int) -> None: ...


class Log(Protocol):
    """Every method raises Unavailable when the log cannot be reached."""

    @property
    def partitions(self) -> int: ...

    @property
    def stream_id(self) -> str:
        """Chosen at `init`. It tells this log from another that has the same name."""

    async def has(self, stream: Stream) -> bool: ...

    async def add(self, stream: Stream) -> None:
        """Creates one of OPTIONAL_STREAMS, unless it exists."""

    async def append(self, stream: Stream, partition: int, messages: Sequence[Message]) -> int:
        """Stores one of `in_batches`, whole or not at all, and returns its first offset.

        After Unavailable the batch may have been stored, and may still be stored later.
        """

    async def bounds(self, stream: Stream, partitions: Iterable[int]) -> dict[int, range]:
        """The offsets that each partition holds."""

    async def reachable_bounds(self, stream: Stream) -> dict[int, range]:
        """The `bounds` of the partitions that answer within a few seconds."""

    def scan(self, stream: Stream, partition: int, offsets: range) -> AsyncGenerator[list[Record], None]:
        """The records at these offsets, which must lie within `bounds`. Raises MissingRecords otherwise."""

    def subscribe(self, stream: Stream, group: str | None = None) -> AbstractAsyncContextManager[Subscription]:
        """Follows all partitions, or with a group this member's share of them."""

    async def trim(self, stream: Stream, partition: int, before: int) -> None: ...

    async def owners(self, group: str) -> dict[int, str]:
        """The member of the group that has each partition."""

    async def halts(self, group: str) -> dict[int, str]:
        """The partitions that their latest owners have halted, and why. A member publishes its `base.halts`."""

    async def past_markers(self, group: str, partition: int, offset: int) -> int:
        """Moves an offset past any that the group saw to hold no record, even if they have expired since."""

    async def open_transactions(self) -> dict[int, OpenTransaction]:
        """The partitions of the commands that a publisher's transaction has held up for some seconds."""


def in_batches(messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
    """Cuts messages into runs that one `append` takes."""
    start = size = 0
    for index, message in enumerate(messages):
        weight = len(message.value) + len(message.key or b"") + _RECORD_OVERHEAD
        if index > start and (size + weight > limits.BATCH_BYTES or index - start == limits.BATCH_RECORDS):
            yield messages[start:index]
            start, size = index, 0
        size += weight
    if messages:
        yield messages[start:]


def header(record: Record, name: str) -> bytes | None:
    for key, value in record.headers:
        if key == name:
            return value
    return None
