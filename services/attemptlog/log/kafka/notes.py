"""What a group's member leaves for others about a partition. Kafka keeps it as the metadata of a committed offset."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from aiokafka import OffsetAndMetadata, TopicPartition
from msgspec import Struct

from attemptlog.base.retry import retrying
from attemptlog.log.kafka.connection import kafka_errors
from attemptlog.log.kafka.consumer import Consumer
from attemptlog.log.kafka.leaders import Leaders

_CHECK_SECONDS = 0.5
# Brokers take 4,096 characters by default.
_GAPS_KEPT = 40
_CAUSE_CHARACTERS = 400


class Note(Struct, frozen=True, omit_defaults=True):
    halted: str | None = None
    # Runs of offsets that held no record. Once they have expired, nothing else tells them from lost commands.
    gaps: tuple[tuple[int, int], ...] = ()

    def with_gap(self, gap: range, oldest_held: int) -> "Note":
        """Always keeps the first gap that still matters: a writer that is behind may stand just before it."""
        gaps: list[tuple[int, int]] = []
        for start, stop in sorted([*self.gaps, (gap.start, gap.stop)]):
            if gaps and start <= gaps[-1][1]:
                gaps[-1] = (gaps[-1][0], max(stop, gaps[-1][1]))
            else:
                gaps.append((start, stop))
        gaps = [it for it in gaps if it[1] >= oldest_held]
        return Note(self.halted, (*gaps[:1], *gaps[1:][-_GAPS_KEPT:]))

    def past_gap(self, offset: int) -> int:
        return next((stop for start, stop in self.gaps if start <= offset < stop), offset)


async def read_notes(leaders: Leaders, group_id: str) -> dict[int, Note]:
    with kafka_errors(f"a request for the group {group_id}"):
        committed = await (await leaders.admin()).list_consumer_group_offsets(group_id)
    notes = {}
    for source, (_, metadata) in committed.items():
        # Kafka's own tools commit offsets with no metadata.
        with suppress(msgspec.DecodeError):
            notes[source.partition] = msgspec.json.decode(metadata or "", type=Note)
    return notes


class NoteKeeper:
    """Keeps the notes of a member's partitions up to date. A partition with nothing to say has none."""

    def __init__(self, leaders: Leaders, group_id: str, consumer: Consumer, halted: Callable[[], Mapping[int, str]]):
        self._leaders = leaders
        self._group_id = group_id
        self._consumer = consumer
        self._halted = halted
        self._stored: dict[int, Note] | None = None

    def forget(self) -> None:
        """After a rebalance, others may have written in between."""
        self._stored = None

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            await retrying(self.save)

    async def save(self) -> None:
        if (stored := self._stored) is None:
            stored = self._stored = await read_notes(self._leaders, self._group_id)
        changed = {}
        for source in self._consumer.assignment():
            old = stored.get(source.partition, Note())
            if (note := await self._updated(source, old)) != old:
                changed[source] = note
        if changed and stored is self._stored:
            with kafka_errors(f"a note for the group {self._group_id}"):
                await self._consumer.commit({source: _as_offset(note) for source, note in changed.items()})
            stored.update({source.partition: note for source, note in changed.items()})

    async def _updated(self, source: TopicPartition, old: Note) -> Note:
        cause = self._halted().get(source.partition)
        note = Note(cause and cause[:_CAUSE_CHARACTERS], old.gaps)
        with kafka_errors(f"a request for the offsets of {source.topic}"):
            gap = await self._consumer.passed_over(source)
        if gap and note.past_gap(gap.start) < gap.stop:
            oldest = await self._leaders.oldest_offset(source)
            note = note.with_gap(gap, min(oldest, gap.stop))
        return note


def _as_offset(note: Note) -> Any:
    return OffsetAndMetadata(note.gaps[-1][1] if note.gaps else 0, msgspec.json.encode(note).decode())
