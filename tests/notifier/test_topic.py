from dataclasses import replace

import jsonschema
import pytest
from aiokafka.admin import NewTopic

from attemptlog import Client
from attemptlog.api import schemas
from attemptlog.base import halts
from attemptlog.base.errors import Misconfigured
from attemptlog.log import open_log
from attemptlog.log.interface import Message
from attemptlog.log.kafka.connection import admin_client
from attemptlog.log.placement import partition_of
from attemptlog.notifier import positions
from attemptlog.notifier.positions import Cursor, PositionKeeper, read_position
from attemptlog.notifier.trimming import trim_events, who_is_behind
from attemptlog_events.chain import Checkpoint
from tests.notifier.support import Receiver, failing, serving, stored_events, until
from tests.support.commands import command, retried_then_cleared


async def has_published(log, decision_count):
    found = [await read_position(log, partition) for partition in range(log.partitions)]
    return sum(it.published.sequence for it in found if it.published) == decision_count


async def test_each_event_is_published_once_across_a_restart_and_again_the_same_without_a_position(new_stack, task):
    settings, commands = new_stack("embedded", partitions=1).settings, retried_then_cleared(task)
    async with serving(settings, "writer"), Client(settings=settings) as client, open_log(settings) as log:
        assert not await log.has("events")
        for start, stop in (0, 7), (7, len(commands)):
            await client.send_all(commands[start:stop])
            async with serving(settings, "notifier"):
                await until(lambda stop=stop: has_published(log, stop))
        events = await stored_events(log)
        assert len(events) == len({event["id"] for event in events}) == 15
        assert [event["sequence"] for event in events] == sorted(event["sequence"] for event in events)
        assert (events[-1]["type"], events[-1]["subject"]) == ("attemptlog.attempt.succeeded", str(task))
        validator = jsonschema.Draft202012Validator(schemas.event_schema())
        assert all(map(validator.is_valid, events))
        assert not validator.is_valid(events[0] | {"type": "attemptlog.attempt.heartbeat"})

        await log.trim("notifier", 0, (await log.bounds("notifier", [0]))[0].stop)
        async with serving(settings, "notifier"):
            await until(lambda: has_published(log, len(commands)))
        assert await stored_events(log) == events * 2


async def test_a_replaced_notifier_that_wakes_up_moves_no_position_back(new_stack, adapter, monkeypatch):
    monkeypatch.setattr(positions, "_RECORDS_KEPT", 2)
    settings = new_stack(adapter, partitions=1).settings
    async with serving(settings, "notifier"):
        pass
    async with open_log(settings) as log:
        replaced, current = PositionKeeper(log, 0, ("pager",)), PositionKeeper(log, 0, ("pager",))
        for keeper in replaced, current:
            await keeper.load()
        for keeper, number in (current, 9), (replaced, 1), (replaced, 2), (replaced, 3):
            keeper.advance(Checkpoint(0, number, "hash", number, number), {"pager": Cursor(str(number), number)})
            await keeper.save()
            position = await read_position(log, 0)
            assert (position.published.sequence, position.webhooks) == (9, {"pager": Cursor("9", 9)})
        assert len((await log.bounds("notifier", [0]))[0]) <= 2


async def test_damage_halts_its_own_partition_after_the_events_before_it(new_stack, task):
    settings = new_stack("embedded", partitions=2).settings
    tasks = {partition_of(it.key, 2): it for it in (replace(task, map_index=index) for index in range(50))}
    async with serving(settings, "writer"), Client(settings=settings) as client:
        await client.send_all([*failing(tasks[0]), *failing(tasks[1])])
    async with open_log(settings) as log:
        await log.append("decisions", 0, [Message(b"not a decision")])
        async with serving(settings, "notifier") as process:
            await until(lambda: has_published(log, 10))
            assert list(halts.of("notifier")) == [0]
            assert "offset 5" in halts.of("notifier")[0]
            assert await process.problems() == []
        assert len(await stored_events(log)) == 10


async def test_a_first_notifier_begins_with_the_oldest_decisions_that_are_left(new_stack, task):
    settings = new_stack("embedded", partitions=1).settings
    async with serving(settings, "writer"), Client(settings=settings) as client, open_log(settings) as log:
        await client.send_all(failing(task))
        await client.send(command("clear", task))
        await log.trim("decisions", 0, 5)
        async with serving(settings, "notifier"):
            await until(lambda: has_published(log, 6))
        assert [event["type"] for event in await stored_events(log)] == ["attemptlog.attempt.cleared"]


async def test_a_trim_learns_who_is_behind_and_deletes_only_the_old_events(new_stack, adapter, task):
    settings, receiver = new_stack(adapter, partitions=1).settings, Receiver()
    webhook = receiver.webhook(types=["failed"])
    async with serving(settings, "writer"), Client(settings=settings) as client, open_log(settings) as log:

        async def only_behind(*names):
            return await who_is_behind(log, 0, 5) == list(names)

        assert await only_behind() and await trim_events(log, 0, 5) == 0
        async with serving(settings, "notifier", pager=webhook):
            pass
        await client.send_all([*failing(task), command("clear", task)])
        assert await only_behind("the notifier")
        async with serving(settings, "notifier", pager=webhook):
            await until(lambda: only_behind("the webhook pager"))
            with receiver:
                await until(only_behind)
        assert await trim_events(log, 0, 5) == 5
        assert [event["type"] for event in await stored_events(log)] == ["attemptlog.attempt.cleared"]


async def test_an_events_topic_that_a_consumer_created_by_accident_is_refused(new_stack):
    stack = new_stack("kafka", partitions=2)
    async with admin_client(stack.settings, "a test") as admin:
        await admin.create_topics([NewTopic(stack.events_topic, 1, 1)])
        await until(lambda: has_events(stack.settings))
    with pytest.raises(Misconfigured, match="has 1 partitions and needs 2"):
        async with serving(stack.settings, "notifier"):
            pass


async def has_events(settings):
    async with open_log(settings) as log:
        return await log.has("events")
