"""What must hold at the end of a run. The chain is worked out here afresh, so the real reader is checked too."""

from collections import Counter, defaultdict
from hashlib import sha256
from itertools import pairwise
from typing import NamedTuple

import msgspec

from attemptlog.log import decisions as reading
from attemptlog.log.interface import header
from attemptlog.log.placement import partition_of
from attemptlog.state.sequencer import ORIGIN
from attemptlog.state.snapshots import read_snapshot
from attemptlog_events import events as ev
from attemptlog_events.chain import Chain, Checkpoint
from attemptlog_events.commands import lock_key
from attemptlog_events.decoding import decode_command
from attemptlog_events.records import Decision, LockDecision, decode_record
from attemptlog_events.store import MemoryStore
from attemptlog_events.times import from_milliseconds
from attemptlog_projections.rows import decision_row, history_row, live_row, slot_row
from attemptlog_projections.tables import TABLES
from tests.simulation.holds import check_holds
from tests.simulation.releases import rules_of
from tests.simulation.world import Violation, require


class Linked(NamedTuple):
    record: object
    value: bytes
    offset: int


def accepted(broker, partition):
    """A record counts if it names the last one that counted as its parent."""
    head, chain = Checkpoint.genesis(partition).hash, []
    for stored in broker.records["decisions"][partition]:
        record = decode_record(stored.value)
        if record.link.parent == head:
            head = sha256(stored.value).hexdigest()
            chain.append(Linked(record, stored.value, stored.offset))
    return chain


def is_settled(cluster):
    """Whether every command has its record, and the tables have them all."""
    broker, projected = cluster.broker, cluster.checkpoints()
    done = [projected[it].command_offset + 1 if it in projected else 0 for it in range(broker.partitions)]
    return not broker.in_flight and done == [len(commands) for commands in broker.records["commands"]]


async def check_safety(world, cluster):
    broker = cluster.broker
    chains = [accepted(broker, partition) for partition in range(broker.partitions)]
    decisions = [[it.record for it in chain if isinstance(it.record, Decision)] for chain in chains]
    _promises_are_kept(world, chains, decisions)
    _each_command_is_decided_once_and_in_order(broker, chains, decisions)
    check_holds(world, broker, chains)
    expected, snapshots = defaultdict(list), []
    for partition, chain in enumerate(chains):
        _reader_agrees(broker, partition, chain)
        _tries_are_allocated_once(decisions[partition])
        manifests = cluster.manifests(partition)
        store, rows_at = _decided_again(broker, partition, chain, {it.progress.head.hash for it in manifests})
        snapshots.append((manifests, rows_at))
        _add_rows(expected, partition, store, chain)
    _tables_equal(cluster.database, expected)
    # Last, because the services go on while this waits.
    for manifests, rows_at in snapshots:
        await _snapshots_equal_the_stream(cluster, manifests, rows_at)


def _promises_are_kept(world, chains, decisions):
    stored = {(partition, it.value) for partition, chain in enumerate(chains) for it in chain}
    for written in world.written:
        require(written in stored, "a writer took this for written, and the chain lacks it:", written)
    by_origin = {decision.origin: decision for some in decisions for decision in some}
    for reply in world.replies:
        require(by_origin.get(reply.origin) == reply, "a returned decision was lost or changed:", reply)


def _each_command_is_decided_once_and_in_order(broker, chains, decisions):
    published = []
    for partition, commands in enumerate(broker.records["commands"]):
        links = [(it.record.link.command_offset, it.record.link.command_digest) for it in chains[partition]]
        require(
            links == [(it.offset, sha256(it.value).hexdigest()) for it in commands],
            f"the chain of partition {partition} does not follow its commands one for one",
        )
        published += [(partition, it.offset) for it in commands if header(it, ORIGIN) is None]
    decided = Counter((it.origin.partition, it.origin.offset) for some in decisions for it in some)
    for origin in published:
        require(decided[origin] == 1, f"the command at {origin} was decided {decided[origin]} times")
    require(len(decided) == len(published), "a command that nobody published was decided")
    for partition, some in enumerate(decisions):
        last = {}
        for decision in some:
            source, offset = decision.origin.partition, decision.origin.offset
            require(offset > last.get(source, -1), f"the command at {(source, offset)} was decided out of order")
            last[source] = offset
            if decision.reason != "invalid":
                key = lock_key(decision.lock) if type(decision) is LockDecision else decision.task.key
                require(partition_of(key, broker.partitions) == partition, "misplaced:", decision)


def _reader_agrees(broker, partition, chain):
    reader = Chain(Checkpoint.genesis(partition))
    read = [it.offset for it in broker.records["decisions"][partition] if reader.read(it.offset, it.value)]
    require(read == [it.offset for it in chain], f"the reader accepts other records of partition {partition}")
    for stored in broker.records["decisions"][partition]:
        if stored.offset not in read:
            require(reading.anchor_at(partition, stored) is None, "a reader may start off the chain, at", stored)
    rules = [it.record.link.rules for it in chain]
    require(all(a <= b for a, b in pairwise(rules)), f"partition {partition} went back to older rules")


def _tries_are_allocated_once(decisions):
    attempts, tries = {}, defaultdict(list)
    external = {it.task for it in decisions if it.type == "dispatch" and it.accepted}
    for decision in decisions:
        if (live := decision.live) is not None and live.try_number:
            known = attempts.setdefault((decision.task, live.try_number), live.attempt_id)
            require(known == live.attempt_id, f"try {live.try_number} of {decision.task} has two UUIDs")
        tries[decision.task] += [it.try_number for it in decision.events if type(it) is ev.AttemptAllocated]
    for task, numbers in tries.items():
        # An external task takes the other system's numbers, which may skip some.
        wanted = sorted(set(numbers)) if task in external else list(range(2, len(numbers) + 2))
        require(numbers == wanted, f"{task} was allocated the tries {numbers}")
    require(len({(task, it) for (task, _), it in attempts.items()}) == len(attempts), "two tries have one UUID")


class _Store(MemoryStore):
    def __init__(self):
        super().__init__()
        self.values = {}

    def change_value(self, key, change):
        group = (key, change.try_number, change.kind)
        if type(change) is ev.ValueStored:
            self.values[*group, change.key] = change.value
        else:
            self.values = {
                at: it for at, it in self.values.items() if at[:3] != group or change.key not in (None, at[3])
            }

    def snapshot_rows(self):
        encode = msgspec.json.encode
        return {
            *(("task", key, encode(state)) for key, state in self.states.items()),
            *(("archive", *at, it.attempt_id.bytes, encode(it)) for at, it in self.archived.items()),
            *(("value", *at, encode(value)) for at, value in self.values.items()),
            *(("slot", it.lock, it.token, encode(it)) for slots in self.locks.values() for it in slots),
        }


def _decided_again(broker, partition, chain, hashes):
    """One writer that never fails must come to the same decisions. Also gives its rows at each of these hashes."""
    store, rows_at = _Store(), {}
    for source, (record, value, _) in zip(broker.records["commands"][partition], chain, strict=True):
        if isinstance(record, Decision) and record.reason != "invalid":
            command, time = decode_command(source.value), from_milliseconds(source.timestamp)
            settle = rules_of(record.link.rules).settle
            if (again := settle(store, command, time, record.origin, record.link, record.forwarded)) != record:
                raise Violation(f"decided from a wrong state: {record}, not {again}")
        if (reached := sha256(value).hexdigest()) in hashes:
            rows_at[reached] = store.snapshot_rows()
    return store, rows_at


async def _snapshots_equal_the_stream(cluster, manifests, rows_at):
    for manifest in manifests:
        head = manifest.progress.head
        require(head.hash in rows_at, f"a snapshot is off the chain: {head}")
        pages = read_snapshot(cluster.log_for("check"), manifest)
        saved = {(table, *row) async for table, rows in pages for row in rows}
        require(saved == rows_at[head.hash], f"the snapshot at {head} differs in {saved ^ rows_at[head.hash]}")


def _add_rows(expected, partition, store, chain):
    expected[TABLES.live] += [live_row(partition, state) for state in store.states.values()]
    expected[TABLES.history] += [
        history_row(partition, store.states[key].task, attempt) for (key, _), attempt in store.archived.items()
    ]
    expected[TABLES.slots] += [slot_row(partition, slot) for slots in store.locks.values() for slot in slots]
    counts = Counter(state.state or "null" for state in store.states.values())
    expected[TABLES.counts] += [(partition, *count) for count in counts.items()]
    expected[TABLES.decisions] += [
        decision_row(partition, it.link.sequence, it.task.key, it, value.decode())
        for it, value, _ in chain
        if type(it) is Decision and it.live is not None and (it.type, it.outcome) != ("heartbeat", "applied")
    ]


def _tables_equal(database, expected):
    with database.connect() as connection:
        for table, rows in expected.items():
            found = {tuple(row) for row in connection.execute(table.select())}
            if table is TABLES.counts:
                found = {row for row in found if row[-1]}
            require(found == set(rows), f"{table.name} differs from the stream in {found ^ set(rows)}")
