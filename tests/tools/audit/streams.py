"""Building streams with the real writer and projector, step by step and in this process, and then damaging them."""

import asyncio
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from sqlalchemy import text

from attemptlog import Task
from attemptlog.log import open_log
from attemptlog.log.decisions import read_chain
from attemptlog.log.interface import Message, in_batches
from attemptlog.log.placement import partition_of
from attemptlog.projector.projector import Projector
from attemptlog.state.sequencer import CURRENT_RULES
from attemptlog.state.store import DiskStore
from attemptlog.tables.database import open_database
from attemptlog.tools.audit.run import audit
from attemptlog.tools.audit.stops import alive_after_stop, presumed_stops
from attemptlog.writer.partition import PartitionWriter
from attemptlog_events import ledger
from attemptlog_events.chain import Chain, Checkpoint, digest
from attemptlog_events.records import Decision
from attemptlog_projections.projection import Projection


def task_in(partition, name="load", dag_id="etl"):
    """A task that belongs to this one of two partitions."""
    tasks = (Task(dag_id, f"run-{number}", name) for number in range(100))
    return next(task for task in tasks if partition_of(task.key, 2) == partition)


async def read(log, stream, partition, start=None):
    held = (await log.bounds(stream, [partition]))[partition]
    offsets = range(held.start if start is None else start, held.stop)
    return [record async for records in log.scan(stream, partition, offsets) for record in records]


class Stream:
    def __init__(self, stack):
        self.stack = stack
        self.settings = stack.settings

    async def publish(self, commands, partition=None, headers=()):
        """Each goes to its task's partition, unless one is named. Bytes go as they are."""
        placed = {}
        for command in commands:
            home = partition_of(Task(**command["task"]).key, 2) if partition is None else partition
            value = command if isinstance(command, bytes) else json.dumps(command).encode()
            placed.setdefault(home, []).append(Message(value, None, headers))
        async with open_log(self.settings) as log:
            for home, messages in placed.items():
                for batch in in_batches(messages):
                    await log.append("commands", home, batch)
        # Whatever is published next gets a later log time.
        await asyncio.sleep(0.003)

    async def decide(self, partitions=(0, 1, 0), rules=CURRENT_RULES, snapshot=False):
        async with open_log(self.settings) as log:
            for partition in partitions:
                store = DiskStore(self.stack.folder / f"writer-{partition}.db")
                with closing(PartitionWriter(log, partition, store, rules)) as writer:
                    await writer.recover()
                    await writer.write(await read(log, "commands", partition, writer.head.command_offset + 1))
                    if snapshot:
                        await writer.snapshot(keep=10)

    async def project(self):
        async with open_log(self.settings) as log, open_database(self.settings) as engine:
            projector = Projector(log, Projection(engine))
            await projector.load(range(2))
            chains = projector.chains.items()
            await projector.project({at: await read(log, "decisions", at, chain.next_offset) for at, chain in chains})

    async def run(self, commands, partition=None, **deciding):
        await self.publish(commands, partition)
        await self.decide(**deciding)
        await self.project()
        return self

    async def audit(self, heads=(), logs=False, **settings):
        with tempfile.TemporaryDirectory() as folder:
            report = await audit(self.settings.model_copy(update=settings), Path(folder), heads, logs=logs)
            self.stops = list(presumed_stops(Path(folder), 2))
            self.alive = list(alive_after_stop(Path(folder), 2))
        return report

    async def decisions(self):
        found = []
        async with open_log(self.settings) as log:
            for partition, held in (await log.bounds("decisions", range(2))).items():
                async for accepted in read_chain(log, Chain(Checkpoint.genesis(partition)), held.stop):
                    found += [item.record for item in accepted if isinstance(item.record, Decision)]
        return found

    async def sql(self, statement):
        async with open_database(self.settings) as engine, engine.begin() as connection:
            assert (await connection.execute(text(statement))).rowcount > 0

    async def trim(self, stream, partition, before):
        async with open_log(self.settings) as log:
            await log.trim(stream, partition, before)

    async def rewrite(self, change, partition=0):
        """Replaces a partition's decisions by `change(values)`, as someone with full access could."""
        async with open_log(self.settings) as log:
            values = change([record.value for record in await read(log, "decisions", partition)])
            others = [Message(record.value) for record in await read(log, "decisions", 1 - partition)]
        await self._empty_decisions()
        async with open_log(self.settings) as log:
            for at, messages in ((partition, [Message(value) for value in values]), (1 - partition, others)):
                if messages:
                    await log.append("decisions", at, messages)

    def edit_file(self, statement, *values):
        with closing(sqlite3.connect(self.settings.embedded_log)) as file, file:
            assert file.execute(statement, values).rowcount > 0

    async def _empty_decisions(self):
        if self.settings.kafka_bootstrap_servers is None:
            self.edit_file("DELETE FROM record WHERE stream='decisions'")
            self.edit_file("UPDATE bounds SET stop=0 WHERE stream='decisions'")
            return
        from aiokafka.admin import NewTopic

        from attemptlog.log.kafka.connection import admin_client

        topic = self.stack.decisions_topic
        async with admin_client(self.settings, "the replacement of a topic") as admin, asyncio.timeout(120):
            await admin.delete_topics([topic])
            while (await admin.create_topics([NewTopic(topic, 2, 1)])).topic_errors[0][1]:
                await asyncio.sleep(0.1)


def edited(values, offset, old, new):
    assert old in values[offset]
    return [*values[:offset], values[offset].replace(old, new), *values[offset + 1 :]]


def rechained(values, partition=0):
    """Mends the hashes, so that the chain alone shows nothing."""
    parent, mended = Checkpoint.genesis(partition).hash, []
    for sequence, value in enumerate(values, 1):
        record = json.loads(value)
        record["link"] |= {"sequence": sequence, "parent": parent}
        mended.append(json.dumps(record, separators=(",", ":")).encode())
        parent = digest(mended[-1])
    return mended


def lenient(store, command, *rest):
    """Rules under which `prevent_running` did nothing."""
    return ledger.settle(store, command.model_copy(update={"prevent_running": False}), *rest)
