"""Commands from a publisher that knows nothing of our partitioning, on a real broker."""

import asyncio
import json
import time
from contextlib import aclosing
from dataclasses import replace

import confluent_kafka
import pytest
from sqlalchemy import select

from attemptlog import Client
from attemptlog.base.errors import Unavailable
from attemptlog.log import open_log
from attemptlog.log.decisions import Follower
from attemptlog.log.placement import partition_of
from attemptlog.state.store import DiskStore
from attemptlog.tables.database import open_database
from attemptlog.writer.partition import PartitionWriter
from attemptlog_events.records import Decision, Forwarded, Repeated
from attemptlog_projections.tables import TABLES
from tests.support.commands import command, retried_then_cleared


def produce(stack, records, **config):
    """Returns where each record was stored."""
    places = [None] * len(records)
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": stack.bootstrap_servers, "enable.idempotence": True} | config
    )
    for index, record in enumerate(records):

        def delivered(error, message, index=index):
            places[index] = error or (message.partition(), message.offset())

        producer.produce(stack.commands_topic, on_delivery=delivered, **record)
    assert producer.flush(30) == 0
    return places


def lifecycles(tasks):
    steps = zip(*map(retried_then_cleared, tasks), strict=True)
    return [
        {"key": task.key, "value": json.dumps(each)} for step in steps for task, each in zip(tasks, step, strict=True)
    ]


async def chain_records(stack):
    """Every accepted record, once the writer has answered every record of the commands."""
    async with open_log(stack.settings) as log:
        follower, found = await Follower.after(log, {}), []
        async with asyncio.timeout(120), aclosing(follower.batches()) as batches:
            async for accepted in batches:
                found += [item.record for item in accepted]
                held = await log.bounds("commands", range(log.partitions))
                if all(follower.heads[partition].command_offset + 1 == held[partition].stop for partition in held):
                    return found
    return None


async def assert_in_order_and_once(stack, tasks, places):
    records = await chain_records(stack)
    decisions = [record for record in records if isinstance(record, Decision)]
    assert sorted((it.origin.partition, it.origin.offset) for it in decisions) == sorted(places)
    assert {it.outcome for it in decisions} == {"applied"}
    assert any(isinstance(record, Forwarded) for record in records)
    for task in tasks:
        stack.wait_for(task, "success", try_number=3)
    async with open_database(stack.settings) as engine, engine.connect() as connection:
        history = TABLES.history.c
        rows = await connection.execute(select(history.task_id, history.try_number, history.archive_reason))
        assert sorted(rows) == sorted((it.task_id, *old) for it in tasks for old in ((1, "retry"), (2, "clear")))
    return records


async def test_default_partitioner_with_the_writer_killed_while_forwarding(new_stack, task):
    stack = new_stack(kafka_session_timeout=3)
    stack.serve("projector", "api", wait=False)
    tasks = [replace(task, task_id=f"t{number}") for number in range(400)]
    places = produce(stack, lifecycles(tasks))
    async with open_log(stack.settings) as log:
        writer = stack.serve("writer", wait=False)
        async with asyncio.timeout(60):
            while sum(map(len, (await log.bounds("commands", range(3))).values())) == len(places):
                await asyncio.sleep(0.002)
        writer.kill()
    stack.serve("writer")
    await assert_in_order_and_once(stack, tasks, places)


async def test_a_writer_that_dies_between_forwarding_and_recording_it_doubles_nothing(new_stack, task, tmp_path):
    stack = new_stack()
    tasks = [replace(task, task_id=f"t{number}") for number in range(12)]
    places = produce(stack, lifecycles(tasks))

    async with open_log(stack.settings) as log:
        append = log.append

        async def die_before_the_decisions(stream, partition, messages):
            if stream == "decisions":
                raise Unavailable("dead")
            return await append(stream, partition, messages)

        log.append = die_before_the_decisions
        for partition, held in (await log.bounds("commands", range(3))).items():
            records = [record async for batch in log.scan("commands", partition, held) for record in batch]
            writer = PartitionWriter(log, partition, DiskStore(tmp_path / f"{partition}.db"))
            await writer.recover()
            if records:
                with pytest.raises(Unavailable):
                    await writer.write(records)
            writer.close()

    stack.serve()
    assert any(isinstance(record, Repeated) for record in await assert_in_order_and_once(stack, tasks, places))


async def test_keyless_malformed_and_aborted_records(new_stack, task):
    stack = new_stack()
    stack.serve()
    transactional = confluent_kafka.Producer(
        {"bootstrap.servers": stack.bootstrap_servers, "transactional.id": task.run_id}
    )
    transactional.init_transactions(60)
    for name, end in (("aborted", transactional.abort_transaction), ("committed", transactional.commit_transaction)):
        transactional.begin_transaction()
        transactional.produce(stack.commands_topic, json.dumps(command("register", replace(task, task_id=name))))
        transactional.flush(30)
        end(30)
    keyless = [
        {"value": json.dumps(command("register", replace(task, task_id=f"t{n}"))), "partition": n % 3}
        for n in range(30)
    ]
    home = partition_of(task.key, 3)
    malformed = [
        {"value": None, "partition": home},
        {"value": b"\xff\xfe", "partition": home, "headers": [("attemptlog-origin", b"\xff"), ("empty", None)]},
        {"value": json.dumps(command("register", task, retires=1)), "partition": home},
        {"value": b"x" * 900_000, "partition": home},
    ]
    after = {"value": json.dumps(command("register", task)), "partition": home}
    places = produce(stack, [*keyless, *malformed, after], **{"compression.type": "snappy"})

    by_origin, started = {}, time.monotonic()
    async with Client(settings=stack.settings) as client, aclosing(client.follow({})) as decisions:
        async for decision, _ in decisions:
            assert by_origin.setdefault((decision.origin.partition, decision.origin.offset), decision) is decision
            if len(by_origin) > len(places) or time.monotonic() - started > 60:
                break
    answers = [by_origin.pop(place) for place in places]
    assert [it.outcome for it in answers] == ["applied"] * 30 + ["rejected"] * 4 + ["applied"]
    assert {it.reason for it in answers[30:34]} == {"invalid"}
    assert answers[32].message == "retires: is not a known field"
    assert [it.task.task_id for it in by_origin.values()] == ["committed"]
