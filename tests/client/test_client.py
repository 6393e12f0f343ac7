import asyncio
from contextlib import aclosing

import pytest

from attemptlog import AttemptlogError, Client, InvalidCommand, Settings, SyncClient, Unavailable, commands
from attemptlog.launcher import free_port
from attemptlog.log import open_log
from attemptlog.log.interface import Message
from tests.support.commands import command, retried_then_cleared


async def test_typed_commands_get_their_own_decisions_even_when_sent_at_once(stack, task):
    async with Client(settings=stack.settings) as client:
        decisions = await asyncio.gather(*(client.send(commands.Register(task=task, retries=n)) for n in range(50)))
    assert [decision.live.max_tries for decision in decisions] == list(range(50))
    assert len({decision.command_id for decision in decisions} - {None}) == 50


async def test_a_malformed_command_sends_nothing(stack, task):
    async with Client(settings=stack.settings) as client:
        with pytest.raises(InvalidCommand, match="state: is required"):
            await client.send_all([command("register", task), command("mark", task)])
        assert (await client.send(command("schedule", task))).reason == "not_found"


async def test_following_resumes_after_stored_checkpoints(stack, task):
    async def follow(client, checkpoints, count):
        kinds = []
        async with asyncio.timeout(60), aclosing(client.follow(dict(checkpoints))) as decisions:
            async for decision, checkpoint in decisions:
                checkpoints[checkpoint.partition] = checkpoint
                kinds += [decision.type] if decision.task == task else []
                if len(kinds) == count:
                    return kinds
        return None

    sent, checkpoints = retried_then_cleared(task), {}
    async with Client(settings=stack.settings) as client:
        await client.publish(sent)
        kinds = await follow(client, checkpoints, 5) + await follow(client, checkpoints, len(sent) - 5)
    assert kinds == [each["type"] for each in sent]


async def test_an_absent_broker_is_unavailable(tmp_path):
    with pytest.raises(Unavailable, match=r"Kafka did not answer at 127\.0\.0\.1"):
        await Client(f"127.0.0.1:{free_port()}", settings=Settings(data=tmp_path)).__aenter__()


def test_the_blocking_client_publishes_to_the_log_and_follows_it(stack, task):
    with SyncClient(settings=stack.settings) as client:
        sent = client.send(command("register", task))
        followed = next(decision for decision, _ in client.follow({}) if decision.task == task)
    assert followed.command_id == sent.command_id


async def test_a_client_that_can_no_longer_read_decisions_sends_nothing_more(new_stack, task):
    settings = new_stack("embedded", partitions=1).settings
    async with Client(settings=settings, timeout=200) as client, open_log(settings) as log:

        async def stored():
            return len((await log.bounds("commands", [0]))[0])

        waiting = asyncio.create_task(client.send(command("register", task)))
        while not await stored():
            await asyncio.sleep(0.01)
        await log.append("decisions", 0, [Message(b"not a record")])
        with pytest.raises(AttemptlogError, match=r"cannot read the decisions .* the outcome is unknown"):
            await waiting
        for send in (client.send_all, client.publish):
            with pytest.raises(AttemptlogError, match="nothing was sent") as refused:
                await send([command("schedule", task)])
            assert not isinstance(refused.value, Unavailable)
        assert await stored() == 1
