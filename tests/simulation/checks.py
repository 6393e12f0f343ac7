"""What must hold at the end of a run. The chain is worked out here afresh, so the real reader is checked too."""

from collections import Counter, defaultdict
from hashlib import sha256
from itertools import pairwise
from typing import NamedTuple

from attemptlog.log.interface import header
from attemptlog.log.placement import partition_of
from attemptlog.state.sequencer import ORIGIN
from attemptlog.state.snapshots import read_snapshot
from attemptlog.state.store import decode_state
from attemptlog_events import events as ev
from attemptlog_events.chain import Chain, Checkpoint
from attemptlog_events.decoding import decode_command
from attemptlog_events.records import Decision, decode_record
from attemptlog_events.store import MemoryStore
from attemptlog_events.times import from_milliseconds
from attemptlog_projections.rows import history_row, live_row
from attemptlog_projections.tables import TABLES
from tests.simulation.releases import rules_of
from tests.simulation.world import require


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
    decisions = [[it.record for it in chain if type(it.record) is Decision] for chain in chains]
    _promises_are_kept(world, chains, decisions)
    _each_command_is_decided_once_and_in_order(broker, chains, decisions)
    expected = defaultdict(list)
    for partition, chain in enumerate(chains):
        _reader_agrees(broker, partition, chain)
        _tries_are_allocated_once(decisions[partition])
        store, states = _decided_again(broker, partition, chain)
        await _snapshots_equal_the_stream(cluster, partition, chain, states)
        _add_rows(expected, partition, store, chain)
    _tables_equal(cluster.database, expected)


def _promises_are_kept(world, chains, decisions):
    stored = {(partition, it.value) for partition, chain in enumerate(chains) for it in chain}
    for written in world.written:
        require(written in stored, f"a writer took this for written, and the chain lacks it: {written}")
    by_origin = {decision.origin: decision for some in decisions for decision in some}
    for reply in world.replies:
        require(by_origin.get(reply.origin) == reply, f"a returned decision was lost or changed: {reply}")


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
                require(partition_of(decision.task.key, broker.partitions) == partition, f"misplaced: {decision}")


def _reader_agrees(broker, partition, chain):
    reader = Chain(Checkpoint.genesis(partition))
    read = [it.offset for it in broker.records["decisions"][partition] if reader.read(it.offset, it.value)]
    require(read == [it.offset for it in chain], f"the reader accepts other records of partition {partition}")
    rules = [it.record.link.rules for it in chain]
    require(all(a <= b for a, b in pairwise(rules)), f"partition {partition} went back to older rules")


def _tries_are_allocated_once(decisions):
    attempts, tries = {}, defaultdict(list)
    for decision in decisions:
        if (live := decision.live) is not None and live.try_number:
            known = attempts.setdefault((decision.task, live.try_number), live.attempt_id)
            require(known == live.attempt_id, f"try {live.try_number} of {decision.task} has two UUIDs")
        tries[decision.task] += [it.try_number for it in decision.events if type(it) is ev.AttemptAllocated]
    for task, numbers in tries.items():
        require(numbers == list(range(2, len(numbers) + 2)), f"{task} was allocated the tries {numbers}")


def _decided_again(broker, partition, chain):
    """One writer that never fails must come to the same decisions. Also gives the states after each record."""
    store, states = MemoryStore(), [{}]
    for source, (record, _, _) in zip(broker.records["commands"][partition], chain, strict=True):
        if type(record) is Decision and record.reason != "invalid":
            command, time = decode_command(source.value), from_milliseconds(source.timestamp)
            settle = rules_of(record.link.rules).settle
            again = settle(store, command, time, record.origin, record.link, record.forwarded)
            require(again == record, f"decided from a wrong state: {record}, not {again}")
        states.append(dict(store.states))
    return store, states


async def _snapshots_equal_the_stream(cluster, partition, chain, states):
    hashes = [sha256(it.value).hexdigest() for it in chain]
    for manifest in cluster.manifests(partition):
        head = manifest.progress.head
        require(head.hash in hashes, f"a snapshot is off the chain: {head}")
        pages = [page async for page in read_snapshot(cluster.log_for("check"), manifest)]
        saved = {row[0]: decode_state(row[1]) for table, rows in pages if table == "task" for row in rows}
        require(saved == states[head.sequence], f"the snapshot at {head} holds other states than the stream")


def _add_rows(expected, partition, store, chain):
    expected[TABLES.live] += [live_row(partition, state) for state in store.states.values()]
    expected[TABLES.history] += [
        history_row(partition, store.states[key].task, attempt) for (key, _), attempt in store.archived.items()
    ]
    counts = Counter(state.state or "null" for state in store.states.values())
    expected[TABLES.counts] += [(partition, *count) for count in counts.items()]
    expected[TABLES.decisions] += [
        (it.task.key, it.link.sequence, partition, it.at, value.decode())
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
