"""What counts as a stalled partition. `status`, the metrics and the alerts all go by this."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from pydantic import BaseModel

from attemptlog.log.backlog import Backlog
from attemptlog.log.interface import OpenTransaction

Role = Literal["writer", "projector"]
Cause = Literal[
    "unreadable",
    "open_transaction",
    "no_writer",
    "writer_halted",
    "writer_stuck",
    "no_projector",
    "projector_halted",
    "projector_stuck",
]


class Stall(BaseModel):
    cause: Cause
    detail: str
    # For an open transaction: its transactional id if we may know it, else the producer's number.
    producer: str | None = None


class _Terms(NamedTuple):
    absent: Cause
    halted: Cause
    stuck: Cause
    record: str
    patience: float


_TERMS: dict[Role, _Terms] = {
    "writer": _Terms("no_writer", "writer_halted", "writer_stuck", "command", 15),
    "projector": _Terms("no_projector", "projector_halted", "projector_stuck", "decision", 30),
}


class Group(NamedTuple):
    role: Role
    # None if the group could not be asked.
    owners: Mapping[int, str] | None
    halts: Mapping[int, str]

    def owner(self, partition: int) -> str | None:
        return (self.owners or {}).get(partition)

    def stall(self, partition: int, backlog: Backlog | None) -> Stall | None:
        terms = _TERMS[self.role]
        if self.owners is not None and partition not in self.owners:
            return Stall(cause=terms.absent, detail=f"no {self.role} has it")
        if why := self.halts.get(partition):
            return Stall(cause=terms.halted, detail=f"its {self.role} has halted it: {why}")
        if backlog is not None and backlog.waited > terms.patience:
            detail = f"a {terms.record} has waited {backlog.waited:.0f} s for its {self.role}"
            return Stall(cause=terms.stuck, detail=detail)
        return None


def of_log(answers: bool, why_unreadable: str | None) -> Stall | None:
    if answers:
        return None
    return Stall(cause="unreadable", detail=f"it cannot be read: {why_unreadable or 'its broker does not answer'}")


def of_transaction(transaction: OpenTransaction | None) -> Stall | None:
    if transaction is None:
        return None
    blocked, producer = transaction
    detail = f"an open transaction of producer {producer} holds up every command from offset {blocked.start}"
    return Stall(cause="open_transaction", detail=detail, producer=producer)
