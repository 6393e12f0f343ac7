import io
import json

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed448 import Ed448PrivateKey
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from attemptlog.base.errors import AttemptlogError, BadInput, NotFound
from attemptlog.cli.audit import export
from attemptlog.cli.evidence import evidence, verify
from attemptlog.cli.output import Format
from attemptlog.state.sequencer import KEPT_RULES
from attemptlog.tools.audit.heads import read_heads
from attemptlog.tools.evidence.bundle import verify_bundle, write_bundle
from attemptlog.tools.evidence.signing import NotVerified, read_private_key, read_public_key, signed
from attemptlog.tools.trim.run import trim
from attemptlog_events.chain import digest
from tests.support.commands import command, retried_then_cleared, running
from tests.tools.audit.streams import Stream, edited, task_in
from tests.tools.trim.support import MARKER, lifetime, moment

TASK, NEIGHBOUR = task_in(0), task_in(0, "secret-neighbour")
KEY = Ed25519PrivateKey.generate()


def save_keys(folder, key=KEY, encryption=None):
    private, public = folder / "private.pem", folder / "public.pem"
    private.write_bytes(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, encryption or pem.NoEncryption()))
    public.write_bytes(key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo))
    return private, public


@pytest.fixture
def verified(tmp_path):
    def check(lines, key=KEY):
        (tmp_path / "bundle").write_bytes(b"".join(lines))
        return verify_bundle(tmp_path / "bundle", key.public_key())

    return check


async def bundle_of(stream, task=TASK, saved=None):
    await write_bundle(stream.settings, task, KEY, out := io.BytesIO(), saved=saved)
    return out.getvalue().splitlines(keepends=True)


async def eventful(stream):
    """Under both versions of the rules, with a forwarded command, a malformed one and a log's digest."""
    await stream.run([*retried_then_cleared(TASK), *running(NEIGHBOUR)], rules=KEPT_RULES[1], snapshot=True)
    attempt = str((await stream.decisions())[0].live.attempt_id)
    await stream.publish([command("mark", TASK, state="nonsense")])
    await stream.publish([command("log-digest", TASK, attempt_id=attempt, for_dispatch=1, sha256="a" * 64, size=3)])
    return await stream.run([command("clear", TASK, actor="bob", note="naïve \x1b[2J\u2028")], partition=1)


@pytest.fixture
async def stream(new_stack):
    return await eventful(Stream(new_stack("embedded", partitions=2)))


async def test_a_bundle_tells_one_tasks_story(new_stack, adapter, tmp_path, capsys):
    stream = await eventful(Stream(new_stack(adapter, partitions=2)))
    private, public = save_keys(tmp_path)
    await evidence(stream.settings, str(TASK), private)
    (file := tmp_path / "bundle").write_text(text := capsys.readouterr().out)
    assert text.isascii() and "neighbour" not in text
    verify(file, public)
    told = capsys.readouterr().out
    assert 'cleared by bob with the note "naïve \\x1b[2J' in told and "a" * 64 in told and "does not prove" in told
    verify(file, public, Format.json)
    result = json.loads(capsys.readouterr().out)
    assert result["commands"] == len([it for it in await stream.decisions() if it.task == TASK])
    assert (await stream.audit(read_heads([result["head"]]))).heads_verified == 1


async def test_any_changed_added_moved_or_missing_line_fails(stream, verified):
    lines = await bundle_of(stream)
    for at, line in enumerate(lines):
        before, after = lines[:at], lines[at + 1 :]
        changed, moved = line.replace(b'":', b'": ', 1), [*after[:1], line, *after[1:]] if after else []
        for rest in (after, [line, line, *after], [changed, *after], [line, b"\n", *after], moved):
            with pytest.raises(NotVerified):
                verified([*before, *rest])
    with pytest.raises(NotVerified, match="not signed with this key"):
        verified(lines, Ed25519PrivateKey.generate())
    text = b"".join(lines).decode()
    for saved in (text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16"), text.rstrip().encode()):
        assert verified([saved])[0].task == TASK


async def test_the_signer_cannot_change_a_command_alone_or_drop_one_that_mattered(stream, verified):
    *lines, last, _ = await bundle_of(stream)
    renamed = json.loads(last)
    before, renamed["command"] = renamed["command"], renamed["command"].replace("bob", "alice")
    rehashed = renamed["decision"].replace(digest(before.encode()), digest(renamed["command"].encode()))
    for forged, cause in (
        ([*lines, json.dumps(renamed).encode() + b"\n"], "not the one that was decided"),
        ([*lines, json.dumps(renamed | {"decision": rehashed}).encode() + b"\n"], "gives another actor"),
        ([*lines[:3], *lines[4:]], "decision 4 of the chain"),
    ):
        with pytest.raises(NotVerified, match=cause):
            verified(signed(forged, KEY))


async def test_after_expiry_a_snapshot_stands_in(stream, verified):
    await stream.trim("decisions", 0, 3)
    for commands in (3, 0):
        lines = await bundle_of(stream)
        header, retrial = verified(lines)
        assert (retrial.commands, len(retrial.log_digests), b"neighbour" in b"".join(lines)) == (commands, 1, False)
        assert header.snapshot_head is not None
        await stream.decide([0], snapshot=True)
        await stream.trim("commands", 0, int(header.head.split(":")[1]))


async def test_saved_records_give_the_bundle_and_the_export_that_the_trim_took(stream, verified, tmp_path, capsys):
    async def exported(saved=None):
        await export(stream.settings, str(TASK), saved=saved)
        return capsys.readouterr().out

    private, public = save_keys(tmp_path)
    saved, cut = str(tmp_path / "saved"), await moment()
    await stream.run([command("mark", TASK, state="failed")])
    whole, whole_export = await bundle_of(stream), await exported()
    for before in (cut, await moment()):
        await trim(stream.settings, before, saved)
        lines = await bundle_of(stream, saved=saved)
        assert lines[1:-1] == whole[1:-1] and verified(lines)[0].snapshot_head is None
        assert await exported(saved) == whole_export != await exported()

    await evidence(stream.settings, str(TASK), private)
    printed = capsys.readouterr()
    assert "give `--saved`" in printed.err
    (file := tmp_path / "bundle").write_text(printed.out)
    verify(file, public)
    assert "only a snapshot" in capsys.readouterr().out


async def test_a_forgotten_task_has_a_bundle_while_its_records_are_somewhere(new_stack, verified, tmp_path):
    stream, saved = Stream(new_stack("embedded", partitions=2)), str(tmp_path / "saved")
    await stream.run([*lifetime(TASK), command("forget", TASK)])
    await trim(stream.settings, await moment(), saved)
    with pytest.raises(NotFound, match="or was forgotten"):
        await bundle_of(stream)
    await stream.run(running(TASK))
    anew, both = await bundle_of(stream), await bundle_of(stream, saved=saved)
    assert [MARKER.encode() in b"".join(it) for it in (anew, both)] == [False, True]
    assert (verified(anew)[1].commands, verified(both)[1].commands) == (4, len(lifetime(TASK)) + 1 + 4)


def test_a_program_is_told_in_json_why_a_bundle_failed(tmp_path, capsys):
    (file := tmp_path / "bundle").write_text("{}")
    with pytest.raises(AttemptlogError, match="NOT verified"):
        verify(file, save_keys(tmp_path)[1], Format.json)
    result = json.loads(capsys.readouterr().out)
    assert result["ok"] is False and "no signature" in result["problem"]


async def test_nothing_is_signed_for_an_unknown_task_or_a_damaged_chain(stream):
    with pytest.raises(NotFound):
        await bundle_of(stream, task_in(0, "unknown"))
    await stream.rewrite(lambda values: edited(values, 17, b"secret", b"public"))
    with pytest.raises(AttemptlogError, match="nothing was signed"):
        await bundle_of(stream)


def test_a_wrong_kind_of_key_is_named(tmp_path):
    private, public = save_keys(tmp_path)
    for read, path in ((read_private_key, public), (read_public_key, private)):
        with pytest.raises(BadInput, match="is not an Ed25519"):
            read(path)
    with pytest.raises(BadInput, match="is not an Ed25519"):
        read_private_key(save_keys(tmp_path, Ed448PrivateKey.generate())[0])
    with pytest.raises(BadInput, match="passphrase"):
        read_private_key(save_keys(tmp_path, encryption=pem.BestAvailableEncryption(b"word"))[0])
