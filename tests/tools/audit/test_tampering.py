"""Each kind of damage is found and named, on Kafka with PostgreSQL and in the embedded files."""

import json

import pytest

from attemptlog.base.errors import BadInput
from attemptlog.tools.audit.heads import read_heads
from tests.support.commands import command, retried_then_cleared, running
from tests.tools.audit.streams import edited, rechained, task_in

pytestmark = pytest.mark.slow

TASK, OTHER = task_in(0), task_in(1)
HISTORY = [
    *retried_then_cleared(TASK),
    *running(OTHER),
    command("put-value", OTHER, try_number=1, key="rows", value={"count": 7}),
]
RETRY, LAST = 5, 14


def first(report):
    assert not report.ok
    finding = report.findings[0]
    return finding.check, finding.partition, finding.offset, finding.task, finding.field


@pytest.fixture
async def stream(new_stream):
    return await new_stream().run(HISTORY)


async def test_altered_missing_and_extra_rows(new_stream, adapter):
    stream = await new_stream(adapter).run(HISTORY)
    clean = await stream.audit()
    assert (clean.ok, clean.commands, clean.rows) == (True, 20, 26)

    await stream.sql("UPDATE task_instance SET max_tries = 9 WHERE log_partition = 0")
    result = stream.stack.cli("audit")
    assert result.returncode == 1
    assert (
        f"First difference: partition 0, offset {LAST}, task {TASK}, table task_instance, field max_tries:"
        " the row differs from the stream (expected 3, found 9)"
    ) in result.stdout

    await stream.sql("UPDATE task_instance_history SET stop_evidence = 'presumed' WHERE try_number = 2")
    await stream.sql("DELETE FROM task_instance_history WHERE try_number = 1")
    await stream.sql("UPDATE task_decision SET decision = decision || ' ' WHERE sequence = 7")
    await stream.sql("UPDATE task_value SET value = '8'")
    await stream.sql("UPDATE task_instance SET task_id = 'ghost' WHERE log_partition = 1")
    await stream.sql("UPDATE task_count SET tasks = 2 WHERE state = 'running' AND log_partition = 1")
    await stream.sql("INSERT INTO task_count VALUES (7, 'failed', 1)")
    assert {(it.table, it.field or it.problem) for it in (await stream.audit()).findings} == {
        ("task_instance", "max_tries"),
        ("task_instance", "the row is missing"),
        ("task_instance", "the row comes from no decision"),
        ("task_instance_history", "stop_evidence"),
        ("task_instance_history", "the row for try 1 is missing"),
        ("task_decision", "decision"),
        ("task_value", "value"),
        ("task_count", "tasks"),
        ("task_count", "log_partition"),
    }


async def test_an_extra_row_alone(stream):
    copied = "task_key, 99, 0, at, decision, type, actor, dag_id"
    await stream.sql(f"INSERT INTO task_decision SELECT {copied} FROM task_decision LIMIT 1")
    assert [it.problem for it in (await stream.audit()).findings] == ["the row for decision 99 comes from no decision"]


async def test_an_altered_decision_and_a_removed_one(new_stream, adapter):
    stream = await new_stream(adapter).run(HISTORY)
    original = []

    def alter(values):
        original.extend(values)
        return edited(values, RETRY, b'"state":"up_for_retry"', b'"state":"scheduled"')

    await stream.rewrite(alter)
    report = await stream.audit()
    assert first(report) == ("decision", 0, RETRY, TASK, "live.state")
    assert (report.findings[0].expected, report.findings[0].found) == ("up_for_retry", "scheduled")
    assert [it.head is None for it in report.partitions] == [True, False]

    await stream.rewrite(lambda _: original[:RETRY] + original[RETRY + 1 :])
    report = await stream.audit()
    assert first(report) == ("chain", 0, RETRY, TASK, None)
    assert "number 6 is missing" in report.findings[0].problem


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (
            lambda values: rechained(edited(values, 3, b'"pid":1', b'"pid":2')),
            ("decision", 0, 3, TASK, "events[0].pid"),
        ),
        (lambda values: rechained(values[:4] + values[5:]), ("command", 0, 4, TASK, "link.command_offset")),
        (lambda values: rechained(values[:5] + values[4:]), ("command", 0, 5, TASK, "link.command_offset")),
        (lambda values: edited(values, 2, b'"message":null', b'"message":"x"'), ("chain", 0, 3, TASK, None)),
        (
            lambda values: edited(values, LAST, b'"message":null', b'"message":"x"'),
            ("table", 0, LAST, TASK, "decision"),
        ),
        (lambda values: edited(values, 6, b'"rules":2', b'"rules":0'), ("decision", 0, 6, TASK, "link.rules")),
        (lambda values: edited(values, 6, b"{", b"["), ("chain", 0, 6, TASK, None)),
        (lambda values: values[:-1], ("chain", 0, LAST, None, None)),
    ],
    ids=["rehashed", "removed", "repeated", "message", "last message", "passed off as old", "garbled", "last removed"],
)
async def test_careful_forgeries(stream, change, finding):
    await stream.rewrite(change)
    assert first(await stream.audit()) == finding


@pytest.mark.parametrize(
    ("statement", "finding"),
    [
        ("DELETE FROM record WHERE stream='decisions'", ("chain", 0, 3, TASK, None)),
        ("DELETE FROM record WHERE stream='commands'", ("command", 0, 3, TASK, "link.command_offset")),
        ("UPDATE record SET value=x'7b7d' WHERE stream='commands'", ("command", 0, 3, TASK, "link.command_digest")),
        ("UPDATE record SET timestamp=timestamp+9 WHERE stream='commands'", ("decision", 0, 3, TASK, "at")),
    ],
)
async def test_edits_of_the_embedded_file(stream, statement, finding):
    stream.edit_file(f"{statement} AND part=0 AND position=3")
    assert first(await stream.audit()) == finding


async def test_earlier_heads_expose_a_history_that_is_rewritten_throughout(stream, new_stream, tmp_path):
    (tmp_path / "report").write_text(stream.stack.cli("audit", "-o", "json").stdout, encoding="utf-16")
    await stream.run([command("clear", TASK)])
    later = stream.stack.cli("audit", "--since-head", tmp_path / "report", "-o", "jsonl")
    assert (later.returncode, json.loads(later.stdout)["heads_verified"]) == (0, 2)

    forged = await new_stream().run([*retried_then_cleared(TASK), command("register", OTHER)])
    assert (await forged.audit()).ok
    rewritten, shortened = (await forged.audit(read_heads([str(tmp_path / "report")]))).findings
    assert (rewritten.check, rewritten.partition, rewritten.field) == ("head", 0, "hash")
    assert shortened.problem == "the earlier head was record 5 of the chain, which now has 1"


@pytest.mark.parametrize("given", ["0:1:abc", "no-such-file", __file__])
def test_a_head_that_cannot_be_read_is_refused(given):
    with pytest.raises(BadInput, match="PARTITION:SEQUENCE:HASH"):
        read_heads([given])


@pytest.mark.parametrize("form", ["table", "json", "jsonl"])
async def test_no_head_in_a_file_is_passed_over(stream, tmp_path, form):
    def read(text):
        (tmp_path / "reports").write_text(text)
        return read_heads([str(tmp_path / "reports")])

    report = stream.stack.cli("audit", "-o", form).stdout
    head, other = read(report)
    assert len(read(report + report.replace(head.hash, "0" * 64))) == 3
    for damaged in (report.replace(head.hash, f"O{head.hash[1:]}"), report[: report.index(str(other))]):
        with pytest.raises(BadInput, match="--since-head"):
            read(damaged)
