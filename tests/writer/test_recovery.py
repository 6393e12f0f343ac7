"""The partition writer on both real logs: restarts, rivals, snapshots and lost records."""

import itertools
from dataclasses import replace

import pytest

from attemptlog.base.errors import MissingRecords
from attemptlog.log.decisions import Follower, held_offsets, read_chain
from attemptlog.log.interface import Message
from attemptlog.state import snapshots
from attemptlog.state.sequencer import CURRENT_RULES
from attemptlog.writer.partition import Overtaken
from attemptlog_events import Chain, ChainBroken, Checkpoint
from attemptlog_events.chain import NewerRelease
from tests.support.commands import OWNER, command, retried_then_cleared, running
from tests.writer.publishing import decide, publish


async def test_a_replaced_writer_that_wakes_up_changes_nothing(log, start_writer, task):
    zombie = await start_writer()
    records = await publish(log, retried_then_cleared(task))
    await zombie.write(records[:2])
    successor = await start_writer()
    await successor.write(records[:8])
    with pytest.raises(Overtaken):
        await zombie.write(records[:5])
    with pytest.raises(Overtaken):
        await successor.write(records)
    await successor.recover()
    assert await successor.write(records) == []

    held = await held_offsets(log, 0)
    accepted = [item async for batch in read_chain(log, Chain(Checkpoint.genesis(0)), held.stop) for item in batch]
    assert [item.record.origin.offset for item in accepted] == list(range(len(records)))
    assert held.stop == len(records) + 3
    assert (await Follower.from_now(log)).heads == {0: accepted[-1].checkpoint}


async def test_an_empty_disk_is_restored_from_a_snapshot_after_older_records_expired(log, start_writer, task):
    writer = await start_writer()
    mark = command("mark", task, state="failed", command_id="once")
    others = [command("register", replace(task, task_id=f"t{number}")) for number in range(2500)]
    first = (await decide(writer, log, *retried_then_cleared(task), mark, *others))[0]
    await writer.snapshot(keep=2)
    await log.trim("decisions", 0, writer.head.offset + 1)
    await log.trim("commands", 0, writer.head.command_offset + 1)
    await decide(writer, log, command("clear", task))

    answers = await decide(
        await start_writer(), log, mark, command("clear", task, attempt_id=str(first.live.attempt_id)), others[0]
    )
    assert [(it.outcome, it.reason) for it in answers] == [
        ("unchanged", "duplicate"),
        ("rejected", "archived"),
        ("unchanged", None),
    ]
    assert answers[0].live.try_number == 4


async def test_old_snapshots_are_pruned_and_one_off_the_chain_is_passed_over(log, start_writer, task):
    writer = await start_writer()
    for retries in range(4):
        await decide(writer, log, command("register", task, retries=retries))
        await writer.snapshot(keep=2)
    kept = [manifest async for _, manifest in snapshots.manifests(log, 0)]
    assert [manifest.progress.head.sequence for manifest in kept] == [4, 3]
    off_chain = Checkpoint(0, 4, "0" * 64, writer.head.offset, writer.head.command_offset)
    await snapshots.write_snapshot(log, type(kept[0].progress)(off_chain), [])
    assert (await decide(await start_writer(), log, command("schedule", task)))[0].live.max_tries == 3


async def test_a_late_manifest_hides_no_newer_snapshot(log, start_writer, task):
    writer = await start_writer()
    for commands in (running(task), [command("clear", task)]):
        await decide(writer, log, *commands)
        await writer.snapshot(keep=5)
    [older] = [record async for batch in log.scan("snapshots", 0, range(1, 2)) for record in batch]
    await log.append("snapshots", 0, [Message(older.value, older.key)])
    await log.trim("decisions", 0, writer.head.offset + 1)
    assert (await start_writer()).head == writer.head


async def test_a_damaged_local_store_is_restored_from_the_log(log, start_writer, task, tmp_path):
    writer = await start_writer("disk")
    await decide(writer, log, *retried_then_cleared(task))
    writer.close()
    (tmp_path / "disk.db").write_bytes(b"not a database" * 100)
    assert (await decide(await start_writer("disk"), log, command("clear", task)))[0].live.try_number == 4


@pytest.mark.parametrize("stream", ["commands", "decisions"])
async def test_missing_records_stop_the_writer(log, start_writer, task, stream):
    await decide(await start_writer(), log, command("register", task))
    await publish(log, [command("schedule", task), command("queue", task)])
    await log.trim(stream, 0, 2 if stream == "commands" else 1)
    with pytest.raises(MissingRecords, match=f"records are missing from {stream} partition 0"):
        await start_writer()


async def test_a_foreign_record_in_the_decisions_stops_the_writer(log, start_writer, task):
    await decide(await start_writer(), log, command("register", task))
    await log.append("decisions", 0, [Message(b"{}")])
    with pytest.raises(ChainBroken, match="offset 1"):
        await start_writer()


async def test_a_writer_refuses_a_head_decided_by_newer_rules(log, start_writer, task):
    newer = await start_writer(rules=CURRENT_RULES._replace(version=CURRENT_RULES.version + 1))
    await decide(newer, log, command("register", task))
    with pytest.raises(NewerRelease, match="upgrade"):
        await start_writer()
    await newer.snapshot(keep=2)
    with pytest.raises(NewerRelease, match="upgrade"):
        await start_writer()


async def test_large_decisions_are_appended_before_more_are_made(log, start_writer, task, monkeypatch):
    writer = await start_writer()
    deferred = command("finish", task, try_number=1, state="deferred", deferral={"kwargs": "x" * 250_000})
    await decide(writer, log, *running(task), deferred, command("resume", task), command("queue", task))
    records = await publish(log, [command("start", task, try_number=1, **OWNER)] * 20)
    heads, append = [writer.head.sequence], log.append

    async def noting_the_head(*arguments):
        heads.append(writer.head.sequence)
        return await append(*arguments)

    monkeypatch.setattr(log, "append", noting_the_head)
    assert [it.outcome for it in await writer.write(records)] == ["applied"] + ["unchanged"] * 19
    assert max(after - before for before, after in itertools.pairwise(heads)) == 4
    assert (await start_writer()).head == writer.head
