"""The chain rule: a record of the decisions topic counts only if it extends its partition's chain.

A replaced writer can wake up and append one more batch. Batches are stored whole, so that batch is either a repeat,
or a branch whose records directly follow one another. Those are skipped; anything else that does not fit is damage.
"""

from hashlib import sha256

import msgspec
from msgspec import Struct

from attemptlog_events import limits
from attemptlog_events.records import FORMAT_VERSION, ChainRecord, Link, decode_record


class Checkpoint(Struct, frozen=True, gc=False):
    """The last accepted record of a partition."""

    partition: int
    sequence: int
    hash: str
    offset: int
    command_offset: int

    @classmethod
    def genesis(cls, partition: int) -> "Checkpoint":
        return cls(partition, 0, digest(f"attemptlog partition {partition}".encode()), -1, -1)


class ChainBroken(Exception):
    """The decisions topic lacks a record or holds one that no writer can have written."""

    def __init__(self, partition: int, offset: int, problem: str) -> None:
        super().__init__(f"decisions partition {partition}, offset {offset}: {problem}")
        self.partition = partition
        self.offset = offset
        self.problem = problem


class NewerRelease(ChainBroken):
    """A record was written by a later release than this one."""


def digest(value: bytes) -> str:
    return sha256(value).hexdigest()


class _Linked(Struct):
    link: Link


class Chain:
    """Reads one partition's records in order, from just after a checkpoint."""

    def __init__(self, head: Checkpoint) -> None:
        self.head = head
        self.next_offset = head.offset + 1
        self._last_skipped: str | None = None
        self._branch_length = 0

    def read(self, offset: int, value: bytes) -> ChainRecord | None:
        """The record if it counts, None if it is skipped. Raises ChainBroken rather than hide a loss."""
        head = self.head
        if offset != self.next_offset:
            raise ChainBroken(head.partition, self.next_offset, f"the record is missing; the next is at {offset}")
        record, link = read_record(head.partition, offset, value)
        if link.sequence == head.sequence + 1 and link.parent == head.hash:
            self.head = Checkpoint(head.partition, link.sequence, digest(value), offset, link.command_offset)
            self.next_offset = offset + 1
            self._last_skipped, self._branch_length = None, 0
            return record
        if link.sequence <= head.sequence:
            self._branch_length = 0
        elif link.parent == self._last_skipped and self._branch_length < limits.BATCH_RECORDS:
            self._branch_length += 1
        else:
            raise ChainBroken(head.partition, offset, _explain(head, link))
        self.next_offset = offset + 1
        self._last_skipped = digest(value)
        return None


def read_record(partition: int, offset: int, value: bytes) -> tuple[ChainRecord, Link]:
    try:
        record: ChainRecord = decode_record(value)
    except (ValueError, RecursionError) as error:
        _refuse_newer_format(partition, offset, value)
        raise ChainBroken(partition, offset, f"the record is not a decision ({error})") from None
    link = record.link
    if link is None:
        raise ChainBroken(partition, offset, "the record has no link")
    if link.format > FORMAT_VERSION:
        _refuse_newer_format(partition, offset, value)
    return record, link


def _refuse_newer_format(partition: int, offset: int, value: bytes) -> None:
    try:
        version = msgspec.json.decode(value, type=_Linked).link.format
    except (ValueError, RecursionError):
        return
    if version > FORMAT_VERSION:
        raise NewerRelease(
            partition, offset, f"the record has format {version} and this release reads {FORMAT_VERSION}; upgrade"
        )


def _explain(head: Checkpoint, link: Link) -> str:
    if link.sequence > head.sequence + 1:
        return f"the record is number {link.sequence} of the chain, but number {head.sequence + 1} is missing"
    return f"the record does not follow the one at offset {head.offset}; one of the two was altered"
