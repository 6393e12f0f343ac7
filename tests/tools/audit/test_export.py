"""Replaying an export gives the recorded decisions."""

import json
import uuid

import pytest

from attemptlog.base.errors import AttemptlogError, BadInput
from attemptlog.state.sequencer import KEPT_RULES, Rules
from attemptlog.tools.command_file import read_entries
from attemptlog.tools.export import Selection, export_lines
from attemptlog.tools.publishing import check_file
from attemptlog.tools.replay import replay
from attemptlog_events import limits
from tests.support.commands import OWNER, command, launch, retried_then_cleared, running
from tests.tools.audit.streams import lenient, task_in

TASK, OTHER = task_in(0), task_in(1, dag_id="reports")
VALID = json.dumps(command("clear", TASK)).encode()
ODD_RECORDS = [
    b"",
    b"\xff\xfenot text",
    b"[1]",
    json.dumps(command("clear", TASK, at="yesterday")).encode(),
    json.dumps(command("clear", TASK, log={"partition": 1})).encode(),
    json.dumps({"type": "clear", "attempt_id": str(uuid.uuid4())}).encode(),
    json.dumps(command("CLEAR", TASK, at="2001-01-01T00:00:00Z", note="é\u2028", actor=None), indent=2).encode(),
    b"\xef\xbb\xbf" + VALID,
    b'{"note":"first","note":"second",' + VALID[1:],
    VALID.ljust(limits.COMMAND_BYTES),
    VALID.ljust(limits.COMMAND_BYTES + 1),
]


async def exported(stream, **selection):
    lines = [line async for line in export_lines(stream.settings, Selection(**selection), lambda message: None)]
    file = stream.stack.folder / "export.jsonl"
    file.write_bytes(b"\n".join(lines))
    return file


def replayed(file):
    return sorted(decision.to_json() for _, decision in replay(file))


def recorded(decisions):
    assert decisions
    return sorted(decision.to_json() for decision in decisions)


async def test_everything_replays_with_no_service(new_stream, adapter, tmp_path):
    stream = new_stream(adapter)
    await stream.publish(retried_then_cleared(TASK), partition=1)
    await stream.decide()
    await stream.publish(running(OTHER))
    await stream.run(ODD_RECORDS, partition=0)
    await stream.publish([command("clear", OTHER)])
    export = stream.stack.cli("export").stdout
    times = [json.loads(line)["at"].replace("Z", "") for line in export.split("\n")[:-1]]
    assert (len(times), times) == (15 + 4 + len(ODD_RECORDS), sorted(times))
    again = stream.stack.cli("replay", "-", "-o", "jsonl", "--data", tmp_path, stdin=export)
    assert sorted(again.stdout.encode().split(b"\n")[:-1]) == recorded(await stream.decisions())


async def test_a_task_or_a_dag(new_stream):
    sibling = task_in(1, "extract")
    stream = await new_stream().run([*running(TASK), *running(OTHER), *running(sibling), command("typo", TASK)])
    decisions = await stream.decisions()
    by_dag = await exported(stream, ids={"dag_id": "etl"})
    assert replayed(by_dag) == recorded([it for it in decisions if it.task != OTHER])
    by_task = stream.stack.cli("export", str(TASK), "-o", "json").stdout
    assert len(json.loads(by_task)) == 5
    by_dag.write_text(by_task)
    assert replayed(by_dag) == recorded([it for it in decisions if it.task == TASK])


async def test_a_time_range_carries_what_its_tasks_need_and_no_more(new_stream):
    stream = await new_stream().run([*running(TASK), *running(OTHER)])
    await stream.run([command("orphan", TASK), *launch(TASK, 2)])
    await stream.run([command("clear", TASK)])
    decisions = [it for it in await stream.decisions() if it.task == TASK]
    file = await exported(stream, since=decisions[4].at, until=decisions[8].at)
    assert [entry.envelope.context for entry in read_entries(file)] == [True] * 4 + [False] * 4
    assert replayed(file) == recorded(decisions[4:8])
    notes = []
    list(replay(file, notes.append))
    assert notes[0].startswith("4 lines")


async def test_after_expiry_a_snapshot_stands_in(new_stream):
    stream = await new_stream().run([*running(TASK), command("orphan", TASK)], partitions=[0], snapshot=True)
    await stream.run([command("heartbeat", TASK, try_number=1, **OWNER), *launch(TASK, 2)])
    decisions = await stream.decisions()
    await stream.trim("commands", 0, 5)
    file = await exported(stream)
    assert (replayed(file), decisions[5].reason) == (recorded(decisions[5:]), "archived")
    with pytest.raises(BadInput, match="line 1: holds a snapshot's state"):
        await check_file(stream.settings, file)
    await stream.trim("commands", 0, 6)
    with pytest.raises(AttemptlogError, match="no snapshot covers them"):
        await exported(stream)


async def test_decisions_under_older_rules_are_carried(new_stream):
    history = [*running(TASK), command("clear", TASK, prevent_running=True)]
    stream = await new_stream().run(history, rules=Rules(min(KEPT_RULES) - 1, lenient))
    await stream.run([command("finish", TASK, try_number=1, state="server_terminated", **OWNER)])
    assert replayed(await exported(stream)) == recorded(await stream.decisions())


async def test_publish_reads_an_export_and_a_damaged_stream_is_not_exported(new_stream):
    stream = await new_stream().run(running(TASK))
    commands = await check_file(stream.settings, await exported(stream))
    assert [it.type for it in commands] == ["register", "schedule", "queue", "start"]
    await stream.rewrite(lambda values: values[1:])
    with pytest.raises(AttemptlogError, match=r"partition 0, offset 0: .* nothing was exported"):
        await exported(stream)


def test_replay_finds_the_task_of_an_attempt_id(tmp_path):
    def decide(commands):
        (tmp_path / "file").write_text("\n".join(map(json.dumps, commands)))
        return [decision for _, decision in replay(tmp_path / "file")]

    attempt_id = str(decide(running(TASK))[-1].live.attempt_id)
    bare = [
        {"type": "orphan", "attempt_id": attempt_id},
        {"type": "clear", "attempt_id": attempt_id},
        {"type": "clear", "attempt_id": str(uuid.uuid4())},
        {"type": "clear", "attempt_id": "nonsense"},
    ]
    found = [(it.task, it.reason) for it in decide([*running(TASK), *bare])[4:]]
    assert found == [(TASK, None), (TASK, "archived"), (None, "not_found"), (None, "invalid")]
