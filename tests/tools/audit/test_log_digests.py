"""A finished log's digest: the rule, and the audit's check of the log."""

import asyncio

from attemptlog.task_logs.store import CHUNK_BYTES, open_store
from attemptlog.tools.audit import run
from attemptlog.tools.export import Selection, export_lines
from attemptlog.tools.replay import replay
from tests.support.commands import OWNER, command, running
from tests.tools.audit.streams import task_in

TASK = task_in(0)


async def started(stream):
    await stream.run(running(TASK, retries=1))
    return (await stream.decisions())[0].live.attempt_id


def digest_of(stream, attempt, dispatch=1):
    digest = open_store(stream.settings).digest(attempt, dispatch)
    return command("log-digest", TASK, attempt_id=str(attempt), for_dispatch=dispatch, **digest._asdict())


async def test_an_edited_or_missing_log_is_found_even_after_expiry(new_stream, tmp_path):
    stream = new_stream()
    attempt = await started(stream)
    open_store(stream.settings).write(attempt, 1, 0, b"paid bob\n", last=True)
    first = digest_of(stream, attempt)
    retry = command("finish", TASK, try_number=1, state="up_for_retry")
    await stream.run([retry, first, first, first | {"sha256": "no hash"}], partitions=[0], snapshot=True)
    report = await stream.audit(logs=True)
    assert (report.ok, report.logs_verified) == (True, 1)

    [stored] = [it for it in (stream.settings.data / "logs").rglob("*") if it.is_file() and it.stat().st_size]
    stored.write_bytes(b"paid eve\n")
    await stream.run([digest_of(stream, attempt), command("delete-value", TASK, try_number=2, kind="log", key="1")])
    reasons = [(it.outcome, it.reason) for it in (await stream.decisions())[-5:]]
    assert reasons == [
        ("applied", None),
        ("unchanged", None),
        *(("rejected", it) for it in ("invalid", "exists", "invalid")),
    ]
    await stream.trim("decisions", 0, 2)
    assert (await stream.audit(allow_expiry=True)).ok
    [finding] = (await stream.audit(logs=True, allow_expiry=True)).findings
    assert (finding.check, finding.task, finding.expected) == ("log", TASK, first["sha256"])

    exported = tmp_path / "export.jsonl"
    exported.write_bytes(b"\n".join([line async for line in export_lines(stream.settings, Selection(), print)]))
    assert [it.reason for _, it in replay(exported)] == ["exists", "invalid"]

    open_store(stream.settings).delete(attempt)
    assert "is missing" in (await stream.audit(logs=True)).findings[-1].problem
    report = await stream.audit(logs=True, allow_expiry=True)
    assert (report.ok, report.not_covered[-1].startswith("1 logs that are gone")) == (True, True)


async def test_a_log_that_is_forgotten_during_the_audit_is_no_finding(new_stream, monkeypatch):
    stream, real = new_stream(), run.check_logs
    attempt = await started(stream)
    open_store(stream.settings).write(attempt, 1, 0, b"paid bob\n", last=True)
    await stream.run([command("finish", TASK, try_number=1, state="success"), digest_of(stream, attempt)])

    def after_a_forget(*arguments):
        asyncio.run(stream.run([command("forget", TASK)]))
        open_store(stream.settings).delete(attempt)
        return real(*arguments)

    monkeypatch.setattr(run, "check_logs", after_a_forget)
    report = await stream.audit(logs=True)
    assert (report.findings, report.not_covered[-1]) == ([], "1 logs of tasks that were forgotten during the audit")


async def test_what_the_cap_pushes_out_later_is_no_finding(new_stream):
    stream = new_stream(logs_cap_mib=4)
    attempt, store = await started(stream), open_store(stream.settings)
    again = [command("resume", TASK), command("queue", TASK), command("start", TASK, try_number=1, **OWNER)]
    await stream.run([command("finish", TASK, try_number=1, state="deferred"), *again])
    for dispatch in (1, 2):
        for number in range(3):
            store.write(attempt, dispatch, number * CHUNK_BYTES, b"x" * CHUNK_BYTES, last=number == 2)
        await stream.run([digest_of(stream, attempt, dispatch)])
    report = await stream.audit(logs=True)
    assert (report.ok, report.logs_verified) == (True, 1)
    assert report.not_covered[-1].startswith("1 logs of which the cap")
