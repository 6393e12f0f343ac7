"""What the commands for tokens, deletion and audits tell someone who is about to rely on a wrong belief."""

import csv
import io
import json
import uuid
from dataclasses import replace

import pytest
import typer

from attemptlog.base.errors import AttemptlogError, BadInput
from attemptlog.base.tokens import Tokens, holder_of
from attemptlog.cli.access import revoke, token
from attemptlog.cli.audit import audit
from attemptlog.cli.decisions import decisions
from attemptlog.cli.deletion import forget, trim
from attemptlog.cli.output import Format
from tests.support.commands import command, running
from tests.tools.audit.streams import Stream, task_in
from tests.tools.trim.support import lifetime


@pytest.fixture
def stream(new_stack):
    return Stream(new_stack("embedded", partitions=2))


@pytest.fixture
def served(embedded_stack):
    return embedded_stack.settings.model_copy(update={"url": embedded_stack.url})


async def test_a_token_is_revoked_however_it_was_pasted_or_saved(stream, monkeypatch, capsys):
    async def revoke_from_stdin(text, encoding):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode(encoding))))
        await revoke(stream.settings, "-", output=Format.jsonl)
        return capsys.readouterr()

    leaked = Tokens.from_settings(stream.settings).mint("ana", "read", 600)
    for prefix, encoding in (
        ("", "utf-8-sig"),
        ("", "utf-16"),
        ("Bearer ", "ascii"),
        ("Authorization: Bearer ", "ascii"),
    ):
        printed = await revoke_from_stdin(f"{prefix}{leaked}\r\n", encoding)
        assert json.loads(printed.out)["token_id"] == holder_of(leaked).issue.token_id
        assert "warning" not in printed.err
    with pytest.raises(BadInput, match="one token at a time"):
        await revoke_from_stdin(f"{leaked}\n{leaked}\n", "ascii")


async def test_revoking_another_deployments_token_warns(stream, capsys):
    await revoke(stream.settings, Tokens("x" * 64).mint("ana", "read", 600))
    assert "not signed with this service's key" in capsys.readouterr().err


def test_a_limit_that_looks_like_a_slip_warns(served, capsys):
    for limits, warning in (
        ({"dag_id": ["sales,ml"]}, "repeat --dag-id"),
        ({"queue": ["cpu,gpu"]}, "repeat --queue"),
        ({"queue": ["gpu*"]}, "exact name"),
        ({"dag_id": ["sales_*"], "queue": ["gpu"]}, ""),
    ):
        token(served, **limits)
        printed = capsys.readouterr()
        assert holder_of(printed.out.strip()).reach.is_limited
        assert warning in printed.err and bool(printed.err) == bool(warning)


async def test_a_dry_run_of_forget_refuses_what_the_writer_refuses(embedded_stack, served, task, capsys):
    held, done = replace(task, task_id="held"), replace(task, task_id="done")
    embedded_stack.send_all([*running(task), *running(held), command("mark", held, state="failed"), *lifetime(done)])
    for named, guard, reason in (
        (task, None, "not finished"),
        (held, None, "may still run"),
        (done, uuid.uuid4(), "live attempt"),
    ):
        with pytest.raises(AttemptlogError, match=reason):
            await forget(served, str(named), attempt_id=guard, dry_run=True)
        assert not embedded_stack.send(command("forget", named, attempt_id=guard and str(guard))).accepted
    await forget(served, str(done), dry_run=True)
    assert "would be sent to 1 task\n" in capsys.readouterr().err
    await forget(served, str(done))
    assert "until `attemptlog trim`" in capsys.readouterr().err


async def test_a_search_for_a_pattern_says_why_it_is_empty(served, capsys):
    await decisions(served, dag_id="sales_*")
    assert "no pattern" in capsys.readouterr().err


async def test_a_trim_says_what_it_does_not_erase_and_what_it_costs(stream, tmp_path, capsys):
    await stream.run([*lifetime(task_in(0)), command("forget", task_in(0))])
    await trim(stream.settings, "2099-01-01T00:00:00Z", dry_run=True)
    warned = capsys.readouterr().err
    assert "in the future" in warned and "Without --save" in warned
    await trim(stream.settings, "now", str(tmp_path / "saved"), yes=True)
    assert capsys.readouterr().err.endswith("The saved records hold those forgotten tasks, so they are not erased.\n")


async def test_an_audit_in_csv_ends_with_its_result(stream, capsys):
    def result():
        *_, (kind, _, what) = csv.reader(io.StringIO(capsys.readouterr().out))
        assert kind == "result" and what.startswith("Decided 4 commands again")
        return what

    await stream.run(running(task_in(0)))
    await audit(stream.settings, output=Format.csv)
    assert result().endswith("OK: no difference found.")
    await stream.sql("UPDATE task_instance SET hostname='other'")
    with pytest.raises(typer.Exit):
        await audit(stream.settings, output=Format.csv)
    assert result().endswith("FAILED.")
