import asyncio
from contextlib import aclosing

import pytest

from attemptlog import Client, InvalidCommand, Settings, Unavailable, commands
from attemptlog.launcher import free_port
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
