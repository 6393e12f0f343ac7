"""Deciding one task's commands again, from the lines of a bundle alone."""

from msgspec.structs import replace

from attemptlog.base.errors import BadInput
from attemptlog.state.sequencer import KEPT_RULES
from attemptlog.tools.audit.difference import decision_difference
from attemptlog.tools.audit.invariants import Violation, check_invariants
from attemptlog.tools.evidence.lines import Decided, Snapshot
from attemptlog.tools.evidence.signing import NotVerified
from attemptlog_events import ledger
from attemptlog_events.chain import digest
from attemptlog_events.decide import RULES_VERSION
from attemptlog_events.decoding import InvalidCommand
from attemptlog_events.events import ValueStored
from attemptlog_events.records import Decision, Link, encode_record
from attemptlog_events.store import MemoryStore
from attemptlog_events.task import Task


class Retrial:
    def __init__(self, task: Task) -> None:
        self.commands = 0
        self.snapshot: list[Snapshot] = []
        # Without applied heartbeats, as in a task's history.
        self.decisions: list[Decision] = []
        self.log_digests: list[ValueStored] = []
        self._task = task
        self._store = MemoryStore()
        self._sequence, self._hash = 0, ""

    def add(self, line: Snapshot | Decided) -> None:
        """Raises NotVerified."""
        if isinstance(line, Snapshot):
            self._restore(line)
            return
        decision = Decision.from_json(line.decision)
        if decision.link is None or decision.task != self._task:
            raise NotVerified(f"it has a record that is no decision on {self._task}")
        if problem := self._break_in_chain(line, decision.link) or self._wrong_with(line, decision, decision.link):
            raise NotVerified(f"decision {decision.link.sequence} of the chain: {problem}")
        self._sequence, self._hash = decision.link.sequence, digest(line.decision.encode())
        self.commands += 1
        self.log_digests += [it for it in decision.events if type(it) is ValueStored and it.kind == "log"]
        if (decision.type, decision.outcome) != ("heartbeat", "applied"):
            self.decisions.append(decision)

    def _restore(self, line: Snapshot) -> None:
        self.snapshot.append(line)
        if line.state is not None:
            self._store.put(self._task.key, line.state)
        if line.archived is not None:
            self._store.archive(self._task.key, line.archived)
        if line.log_digest is not None:
            self._store.change_value(self._task.key, line.log_digest)
            self.log_digests.append(line.log_digest)

    def _break_in_chain(self, line: Decided, link: Link) -> str | None:
        if link.command_digest != digest(line.command_bytes):
            return "its command is not the one that was decided"
        follows_directly = self._sequence and link.sequence == self._sequence + 1
        if link.sequence <= self._sequence or (follows_directly and link.parent != self._hash):
            return "it does not follow the decision before it"
        return None

    def _wrong_with(self, line: Decided, decision: Decision, link: Link) -> str | None:
        if (rules := KEPT_RULES.get(link.rules)) is None:
            raise BadInput(f"a decision was made by rules {link.rules}, and this release has {RULES_VERSION}; upgrade")
        try:
            check_invariants(self._store.get(self._task.key) if decision.live else None, decision, self._store)
        except Violation as error:
            return str(error)
        if decision.origin is None:
            return "it has no origin"
        try:
            command = rules.decode(line.command_bytes)
        except InvalidCommand as error:
            again = replace(ledger.refuse(error, line.log_time, decision.origin, link), forwarded=decision.forwarded)
        else:
            again = rules.settle(self._store, command, line.log_time, decision.origin, link, decision.forwarded)
        difference = decision_difference(encode_record(again), line.decision.encode())
        return None if difference is None else f"its command gives another {difference.field}"
