"""A program written against the public names of the first release. It must go on running as it is: never edit it."""

import asyncio
import sys
from contextlib import aclosing
from pathlib import Path

from attemptlog import (
    AttemptlogError,
    Checkpoint,
    Client,
    Decision,
    InvalidCommand,
    Settings,
    Task,
    Unavailable,
    commands,
)
from attemptlog.launcher import LaunchError, LocalKafka, LocalPostgres
from attemptlog.testing import Stack, attemptlog_kafka, attemptlog_postgres, attemptlog_stack
from attemptlog_events import (
    FORMAT_VERSION,
    RULES_VERSION,
    Chain,
    ChainBroken,
    Command,
    decide,
    decode_command,
    encode_command,
    events,
    evolve,
)

TASK = Task("etl", "nightly", "load", map_index=2)
OWNER = {"hostname": "worker-1", "pid": 7}


class NoArchive:
    def archived_try(self, key, attempt_id):
        return None

    def has_archived(self, key, try_number):
        return False


def use_the_rules(at):
    register = decode_command(encode_command(commands.Register(task=TASK, retries=1)))
    assert isinstance(register, Command) and isinstance(register, commands.PolicyFields)
    state = None
    start = commands.Start(task=TASK, try_number=1, **OWNER)
    for command in (register, commands.Schedule(task=TASK), commands.Queue(task=TASK), start):
        for event in decide(state, command, at, NoArchive()).events:
            state = evolve(state, event)
    assert (state.state, state.try_number, state.policy.retries) == ("running", 1, 1)
    assert Chain(Checkpoint.genesis(0)).next_offset == 0
    assert min(FORMAT_VERSION, RULES_VERSION) >= 1


async def use_the_client(settings: Settings):
    async with Client(None, settings=settings, timeout=120) as client:
        await client.publish([commands.Register(task=TASK, retries=1, retry_delay=0, command_id="first")])
        scheduled, _ = await client.send_all([{"type": "schedule", "task": TASK}, commands.Queue(task=TASK)])
        assert (await client.send(commands.Start(task=TASK, attempt_id=scheduled.live.attempt_id, **OWNER))).accepted
        failed = await client.send(commands.Finish(task=TASK, try_number=1, state="up_for_retry", error="no input"))
        assert (failed.outcome, failed.archived.try_number, failed.live.try_number) == ("applied", 1, 2)
        assert any(isinstance(event, events.AttemptFailed) for event in failed.events)
        assert Decision.from_json(failed.to_json()).live == failed.live
        assert (await client.send(commands.Heartbeat(task=TASK, try_number=1, **OWNER))).reason == "archived"
        try:
            await client.send({"type": "mark", "task": TASK})
        except InvalidCommand as error:
            assert "state" in str(error)
        else:
            raise AssertionError("a malformed command was sent")
        async with aclosing(client.follow({})) as decisions:
            first, checkpoint = await anext(decisions)
        async with aclosing(client.follow(after={checkpoint.partition: checkpoint})) as decisions:
            second, _ = await anext(decisions)
        assert (first.command_id, first.actor, second.type) == ("first", None, "schedule")
        return failed.at


def use_the_stack(stack):
    assert stack.wait_for(TASK, "up_for_retry", timeout=120, try_number=2)["max_tries"] == 1
    assert stack.send({"type": "mark", "task": TASK, "state": "success"}).live.state == "success"
    assert [row["state"] for row in stack.tries(TASK)] == ["failed", "success"]
    assert stack.http.get("/v1/tasks", params={"dag_id": "etl"}).json()["tasks"][0]["map_index"] == 2
    assert "success" in stack.cli("show", "etl/nightly/load", "--map-index", "2").stdout


assert issubclass(Unavailable, AttemptlogError)
assert all(
    [ChainBroken, LaunchError, LocalKafka, LocalPostgres, attemptlog_kafka, attemptlog_postgres, attemptlog_stack]
)
with Stack(Path(sys.argv[1]), partitions=2) as stack:
    stack.serve()
    use_the_rules(asyncio.run(use_the_client(stack.settings)))
    use_the_stack(stack)
print("done")
