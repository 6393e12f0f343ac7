"""What is no corruption: traffic, lag, takeovers, forwarding, expiry and older rules. And what resembles it but is."""

import asyncio
import json

import pytest
from msgspec.structs import replace

from attemptlog import Task
from attemptlog.base.errors import Misconfigured
from attemptlog.state.sequencer import CURRENT_RULES, KEPT_RULES, ORIGIN, Rules
from attemptlog.tools.audit import run
from attemptlog.tools.audit.heads import read_heads
from attemptlog_events import ledger
from tests.support.commands import OWNER, command, launch, retried_then_cleared, running
from tests.tools.audit.streams import lenient, task_in

TASK, OTHER = task_in(0), task_in(1)


async def test_an_audit_passes_while_traffic_goes_on(new_stream, adapter):
    stream = new_stream(adapter)
    stream.stack.serve("writer", "projector")
    stopping = asyncio.Event()

    async def traffic():
        for number in range(2000):
            await stream.publish(retried_then_cleared(Task("etl", f"run-{number}", "load")), partition=number % 2)
            if stopping.is_set():
                return

    sending, seen = asyncio.create_task(traffic()), set()
    try:
        while len(seen) < 4 and not sending.done():
            report = await stream.audit()
            assert report.findings == []
            seen.add(report.rows)
    finally:
        stopping.set()
        await sending
    assert len(seen) == 4


async def test_lag_is_reported_and_the_tables_are_compared_where_they_are(new_stream):
    stream = await new_stream().run(running(TASK))
    await stream.publish([command("clear", TASK), command("register", OTHER)])
    await stream.decide()
    await stream.publish([command("clear", OTHER)])
    report = await stream.audit()
    assert (report.ok, [(it.tables_behind, it.undecided) for it in report.partitions]) == (True, [(1, 0), (1, 1)])
    await stream.sql("UPDATE task_instance SET state = 'restarting'")
    assert [(it.offset, it.field, it.expected) for it in (await stream.audit()).findings] == [(3, "state", "running")]


async def test_a_replaced_writers_repeats_are_skipped(new_stream):
    stream = new_stream()
    await stream.publish(running(TASK))
    await stream.decide()
    await stream.rewrite(lambda values: values[:3] + values[1:])
    await stream.project()
    report = await stream.audit()
    assert (report.ok, report.commands, report.partitions[0].skipped) == (True, 4, 2)


async def test_worker_processes_give_the_same_report(new_stream, monkeypatch):
    stream = await new_stream().run([*running(TASK), command("orphan", TASK), *running(OTHER)], partition=1)
    await stream.sql("UPDATE task_instance SET pid = 5")
    alone = await stream.audit(), stream.stops
    monkeypatch.setattr(run, "RECORDS_WORTH_WORKERS", 0)
    assert (await stream.audit(), stream.stops) == alone
    assert (len(alone[0].findings), len(alone[1])) == (2, 1)


async def test_a_forwarded_command_is_followed_to_its_decision(new_stream):
    stream = new_stream()
    await stream.publish(running(TASK), partition=1)
    await stream.decide([1])
    waiting = await stream.audit()
    assert (waiting.ok, waiting.commands, waiting.partitions[1].forwarded) == (True, 0, 4)

    stream.edit_file(
        "UPDATE record SET value=CAST(value||' ' AS BLOB) WHERE stream='commands' AND part=0 AND position=2"
    )
    await stream.decide([0])
    findings = (await stream.audit()).findings
    assert [(it.check, it.partition, it.offset, it.task) for it in findings] == [
        ("forwarding", 1, 2, TASK),
        ("forwarding", 0, 2, TASK),
    ]


async def test_a_made_up_origin_is_found_and_so_is_the_command_that_it_swallowed(new_stream):
    stream = new_stream()
    await stream.publish([command("register", TASK)], partition=0, headers=((ORIGIN, b"1:500"),))
    await stream.run([command("schedule", TASK)], partition=1)
    lost, forged = (await stream.audit()).findings
    assert "neither decided it nor holds it" in lost.problem
    assert "offset 500 of partition 1, but no such command was forwarded" in forged.problem


async def test_after_expiry_it_starts_from_the_oldest_usable_snapshot(new_stream, adapter):
    stream = await new_stream(adapter).run([*running(TASK), command("orphan", TASK)], partitions=[0], snapshot=True)
    await stream.run(launch(TASK, 2), partitions=[0], snapshot=True)
    await stream.run([command("heartbeat", TASK, try_number=1, **OWNER)], partitions=[0])
    await stream.trim("decisions", 0, 2)
    await stream.trim("commands", 0, 3)

    report = await stream.audit(allow_expiry=True)
    covered = report.partitions[0]
    assert (report.ok, covered.chain_from, covered.decided_from, covered.decided_again) == (True, 2, 5, 4)
    assert "the first 3 commands and 2 decisions are gone" in report.not_covered[0]
    assert [(it.try_number, it.offset, it.signs_of_life) for it in stream.stops] == [(1, None, 1)]

    await stream.sql("UPDATE task_instance_history SET pid = 2")
    unexpected, altered = (await stream.audit()).findings
    assert ("ATTEMPTLOG_ALLOW_EXPIRY is not set" in unexpected.problem, altered.field) == (True, "pid")

    await stream.trim("commands", 0, 9)
    report = await stream.audit(read_heads([f"0:1:{'0' * 64}", covered.head]), allow_expiry=True)
    uncovered, expired = report.findings
    assert "no snapshot covers them" in uncovered.problem
    assert ("has expired" in expired.problem, report.heads_verified) == (True, 1)


async def test_a_retained_record_before_the_snapshot_is_still_hashed(new_stream):
    stream = await new_stream(allow_expiry=True).run(running(TASK), partitions=[0], snapshot=True)
    await stream.trim("decisions", 0, 1)
    change = "CAST(replace(value, 'applied', 'unchanged') AS BLOB)"
    stream.edit_file(f"UPDATE record SET value={change} WHERE stream='decisions' AND position=1")
    assert [(it.check, it.offset) for it in (await stream.audit()).findings] == [("chain", 2)]


async def test_older_rules_are_counted_and_are_no_corruption(new_stream):
    history = [*running(TASK), command("clear", TASK, prevent_running=True)]
    stream = await new_stream().run(history, rules=Rules(min(KEPT_RULES) - 1, lenient))
    await stream.run([command("finish", TASK, try_number=1, state="server_terminated", **OWNER)])
    report = await stream.audit()
    assert (report.ok, report.commands, report.older_rules) == (True, 6, 5)

    faulty = await new_stream().run(history, rules=Rules(CURRENT_RULES.version, lenient))
    assert [(it.offset, it.field) for it in (await faulty.audit()).findings] == [(4, "outcome")]


async def test_a_reworded_message_is_no_difference(new_stream):
    reworded = Rules(CURRENT_RULES.version, lambda *given: replace(ledger.settle(*given), message="in other words"))
    stream = await new_stream().run([command("queue", TASK), *running(TASK)], rules=reworded)
    assert (await stream.audit()).findings == []


async def test_a_later_release_is_asked_for(new_stream):
    stream = await new_stream().run(running(TASK), rules=Rules(CURRENT_RULES.version + 1, ledger.settle))
    with pytest.raises(Misconfigured, match="upgrade"):
        await stream.audit()


async def test_presumed_stops_are_listed_with_later_signs_of_life(new_stream):
    silent, unreplaced = task_in(0, "silent"), task_in(1, "un\x1b[2Jreplaced")
    stream = await new_stream().run([*running(TASK), command("orphan", TASK), *launch(TASK, 2)])
    old = str((await stream.decisions())[0].live.attempt_id)
    await stream.run(
        [
            command("heartbeat", TASK, try_number=2, **OWNER),
            command("heartbeat", TASK, try_number=1, hostname="someone-else", pid=1),
            command("heartbeat", TASK, attempt_id=old, **OWNER),
            command("finish", TASK, try_number=1, state="server_terminated", **OWNER),
            *running(silent, heartbeat_timeout=0),
            command("heartbeat-timeout", silent),
            command("clear", silent),
            *running(unreplaced, heartbeat_timeout=0),
            command("heartbeat-timeout", unreplaced),
            command("finish", unreplaced, try_number=1, state="success"),
        ]
    )
    result = stream.stack.cli("audit", "-o", "json")
    alive, quiet, reported = json.loads(result.stdout)["presumed_stops"]
    assert (result.returncode, alive["attempt_id"], alive["signs_of_life"]) == (0, old, 2)
    assert (alive["first_sign_of_life"]["type"], alive["last_sign_of_life"]["type"]) == ("heartbeat", "finish")
    assert (quiet["task"]["task_id"], quiet["signs_of_life"], bool(quiet["replaced_by"])) == ("silent", 0, True)
    assert (reported["replaced_by"], reported["signs_of_life"]) == (None, 1)
    printed = stream.stack.cli("audit").stdout
    assert (printed.count("STILL ALIVE"), "\x1b" in printed) == (2, False)
