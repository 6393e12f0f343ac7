import errno
import gzip
import itertools
import shutil
import tempfile
import uuid
from unittest.mock import Mock

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from attemptlog.base.errors import AttemptlogError, BadInput, Unavailable
from attemptlog.log import open_log
from attemptlog.log.interface import Message
from attemptlog.log.sqlite import SqliteLog
from attemptlog.notifier.positions import PositionKeeper
from attemptlog.tables.database import open_database, reading
from attemptlog.task_logs.store import LogStore, open_store
from attemptlog.tools.audit.heads import read_heads
from attemptlog.tools.audit.logs import NOT_CHECKED
from attemptlog.tools.audit.run import audit
from attemptlog.tools.evidence.bundle import write_bundle
from attemptlog.tools.export import Selection, export_lines
from attemptlog.tools.rebuild.run import rebuild
from attemptlog.tools.replay import replay
from attemptlog.tools.scratch import scratch_folder
from attemptlog.tools.trim.leftovers import clear_tables_and_logs
from attemptlog.tools.trim.run import preview, trim
from attemptlog_projections import as_of
from tests.support.commands import command, running
from tests.tools.audit.streams import task_in
from tests.tools.trim.support import MARKER, contents, lifetime, moment, places_with_marker

pytestmark = pytest.mark.slow

GONE, KEPT, LATER = task_in(0, "gone"), task_in(0, "kept"), task_in(1, "later")


async def forgetting(stream):
    """Returns a time after GONE was forgotten."""
    await stream.run([*lifetime(GONE), *lifetime(KEPT, "stays")], snapshot=True)
    await stream.run([command("forget", GONE, actor="ana")], partition=1)
    # No API runs here to delete logs, so the trim has to recognise their folder itself.
    open_store(stream.settings).write((await stream.decisions())[0].live.attempt_id, 1, 0, MARKER.encode(), last=True)
    return await moment()


async def assert_sound(stream):
    """Services start on empty disks, and the tables can be checked and rebuilt."""
    for file in stream.stack.folder.glob("writer-*"):
        file.unlink()
    await stream.run([command("clear", KEPT)])
    assert (await stream.audit()).findings == []
    await rebuild(stream.settings)
    assert (await stream.audit()).findings == []


@pytest.mark.parametrize("batches", [1, 3])
async def test_the_tables_keep_only_the_decision_and_the_next_task_of_that_name(new_stream, adapter, batches):
    stream = new_stream(adapter)
    steps = [lifetime(GONE), [command("forget", GONE, actor="ana")], lifetime(GONE, "second")]
    for commands in steps if batches == 3 else [list(itertools.chain(*steps))]:
        await stream.run(commands, partitions=[0], snapshot=True)
    found = await contents(stream.settings)
    assert [name for name, rows in found.items() if "task" in name and MARKER in "".join(rows)] == []
    assert (len(found["task_instance_history"]), len(found["task_value"]), len(found["forgotten_attempt"])) == (1, 2, 2)
    assert sum("TaskForgotten" in row and "ana" in row for row in found["task_decision"]) == 1
    tokens = [it.context.fencing_token for it in await stream.decisions() if it.context]
    assert tokens == sorted(set(tokens)) and len(tokens) == 4
    async with open_database(stream.settings) as engine, reading(engine) as connection:
        assert (await as_of.get_task(connection, GONE, await moment())).state == "success"
    assert (await stream.audit()).findings == []


async def test_records_from_the_time_on_stay_and_are_decided_again(new_stream, adapter):
    stream = new_stream(adapter)
    before = await forgetting(stream)
    for commands in (lifetime(LATER), [command("forget", LATER)], [command("clear", KEPT)]):
        await stream.run(commands, snapshot=True)
    untouched = await contents(stream.settings)
    planned = await preview(stream.settings, before)
    assert await contents(stream.settings) == untouched
    assert (planned.commands, planned.tasks_erased, planned.tasks_forgotten_later) == (28, 1, 1)
    assert await trim(stream.settings, before) == planned
    report = await stream.audit()
    assert (report.findings, report.commands) == ([], 15)
    assert (await trim(stream.settings, before)).commands == 0
    await assert_sound(stream)


@pytest.mark.parametrize("topic", ["commands", "decisions"])
async def test_a_loss_after_a_trim_is_still_found(new_stream, topic):
    stream = new_stream()
    await trim(stream.settings, await forgetting(stream))
    await stream.run([command("clear", KEPT)], snapshot=True)
    async with open_log(stream.settings) as log:
        await log.trim(topic, 0, (await log.bounds(topic, [0]))[0].stop)
    assert [it.check for it in (await stream.audit()).findings] == ["retention"]
    with pytest.raises(AttemptlogError, match="lost records that no trim deleted"):
        await trim(stream.settings, await moment())
    if topic == "decisions":
        with pytest.raises(AttemptlogError, match="ATTEMPTLOG_ALLOW_EXPIRY"):
            await rebuild(stream.settings)


async def test_nothing_is_deleted_while_a_service_needs_it(new_stream):
    stream = new_stream()
    await stream.publish(running(KEPT))

    async def refused(name):
        untouched = await contents(stream.settings)
        assert (await preview(stream.settings, await moment())).behind == [f"{name} (partition 0)"]
        with pytest.raises(Unavailable, match=name):
            await trim(stream.settings, await moment(), patience=0)
        assert await contents(stream.settings) == untouched

    await refused("the writer")
    await stream.decide()
    await refused("the projector")
    await stream.project()
    async with open_log(stream.settings) as log:
        await log.add("notifier")
        await PositionKeeper(log, 0, ()).save()
    await refused("the notifier")


async def test_tables_from_before_the_forgetting_bring_nothing_back(new_stream, tmp_path):
    stream = await new_stream().run([*lifetime(GONE), *lifetime(KEPT, "stays")])
    shutil.copy(tables := stream.stack.folder / "tables.db", tmp_path / "backup")
    await stream.run([command("forget", GONE), command("register", GONE)])
    await trim(stream.settings, await moment())
    shutil.copy(tmp_path / "backup", tables)
    assert (await rebuild(stream.settings)).decisions_kept >= len(lifetime(KEPT))
    assert MARKER not in repr(await contents(stream.settings))


async def test_a_later_snapshot_stays_for_when_the_decisions_expire(new_stream):
    stream = new_stream()
    before = await forgetting(stream)
    await stream.run([command("clear", KEPT)], snapshot=True)
    await trim(stream.settings, before)
    assert MARKER not in repr(await contents(stream.settings))
    async with open_log(stream.settings) as log:
        await log.trim("decisions", 0, (await log.bounds("decisions", [0]))[0].stop)
    assert (await rebuild(stream.settings.model_copy(update={"allow_expiry": True}))).archived_attempts == 2


async def test_logs_in_another_folder_stay_listed_until_they_are_deleted(new_stream, tmp_path):
    stream = new_stream("kafka")
    before = await forgetting(stream)
    elsewhere = stream.settings.model_copy(update={"data": tmp_path})
    open_store(elsewhere).write(uuid.uuid4(), 1, 0, b"of another stream", last=True)
    async with open_database(elsewhere) as engine, engine.connect() as connection:
        assert await clear_tables_and_logs(connection, elsewhere, {0: 100}, patience=0) == 2
    await trim(stream.settings, before)
    assert await places_with_marker(stream.settings) <= {"./writer-0.db"}


async def test_a_log_that_cannot_be_deleted_keeps_no_other_and_outlasts_a_rebuild(new_stream, monkeypatch):
    stream, real = new_stream(), LogStore.delete
    before = await forgetting(stream)
    stuck = (await stream.decisions())[0].live.attempt_id

    def unless_stuck(store, attempt_id):
        if attempt_id == stuck:
            raise Unavailable("permission denied")
        real(store, attempt_id)

    with monkeypatch.context() as patch:
        patch.setattr(LogStore, "delete", unless_stuck)
        assert (await trim(stream.settings, before, patience=0)).logs_left == 1
    await assert_sound(stream)
    assert (await trim(stream.settings, before)).logs_left == 0
    assert not list((stream.settings.data / "logs").glob("*/*.log"))


async def test_half_a_snapshot_that_lands_during_the_trim_is_deleted(new_stream, monkeypatch):
    stream, real = new_stream(), SqliteLog.trim
    before = await forgetting(stream)

    async def and_a_late_chunk(log, topic, partition, offset):
        await real(log, topic, partition, offset)
        if topic == "decisions":
            await log.append("snapshots", partition, [Message(MARKER.encode(), b"chunk")])

    monkeypatch.setattr(SqliteLog, "trim", and_a_late_chunk)
    await trim(stream.settings, before)
    assert MARKER not in repr(await contents(stream.settings))


class Interrupted(BaseException):
    pass


@pytest.mark.parametrize("writes", [1, 2, 4, 6, 7, 8, 9, 13])
async def test_it_can_be_interrupted_between_any_two_writes(new_stream, monkeypatch, tmp_path, writes):
    stream, real, count = new_stream(), SqliteLog._write, itertools.count()
    before = await forgetting(stream)

    async def until_interrupted(log, change):
        if next(count) == writes:
            raise Interrupted
        return await real(log, change)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(SqliteLog, "_write", until_interrupted)
        await trim(stream.settings, before, str(tmp_path / "saved"))
    await assert_sound(stream)
    # These stand in for a writer's files, in a place where no trim looks. test_with_services has the real ones.
    for file in stream.stack.folder.glob("writer-*"):
        file.unlink()
    await trim(stream.settings, before, str(tmp_path / "saved"))
    assert await places_with_marker(stream.settings) == set()
    report = await audit(stream.settings, tmp_path, saved=str(tmp_path / "saved"))
    assert (report.findings, report.not_covered) == ([], [NOT_CHECKED])


@pytest.mark.parametrize("first_is_saved", [True, False])
async def test_audit_and_replay_read_what_was_saved(new_stream, tmp_path, first_is_saved):
    stream, saved = new_stream(), f"memory://{tmp_path.name}"
    before = await forgetting(stream)
    await stream.run([*lifetime(LATER), command("clear", KEPT)])
    decided = [it for it in await stream.decisions() if first_is_saved or it.at > before]
    await trim(stream.settings, before, saved if first_is_saved else None)
    await trim(stream.settings, await moment(), saved)
    report = await audit(stream.settings, tmp_path, saved=saved)
    assert (report.findings, report.commands, report.not_covered == [NOT_CHECKED]) == ([], len(decided), first_is_saved)
    lines = [line async for line in export_lines(stream.settings, Selection(), print, saved=saved)]
    (tmp_path / "saved.jsonl").write_bytes(b"\n".join(lines))
    replayed = [decision.to_json() for _, decision in replay(tmp_path / "saved.jsonl")]
    assert sorted(replayed) == sorted(it.to_json() for it in decided)


async def test_a_place_that_cannot_take_the_records_stops_the_trim(new_stream, tmp_path):
    stream, other = new_stream(), new_stream()
    before = await forgetting(stream)
    await trim(other.settings, before, str(tmp_path))
    with pytest.raises(BadInput, match="holds records of the stream"):
        await trim(stream.settings, before, str(tmp_path))
    with pytest.raises(BadInput, match="cannot write"):
        await trim(stream.settings, before, str(tmp_path / "layout.json" / "below"))
    assert {"commands", "decisions"} <= await places_with_marker(stream.settings)


@pytest.mark.parametrize(
    ("failure", "error"), [(OSError(errno.ENOSPC, "No space left"), BadInput), (RuntimeError("no route"), Unavailable)]
)
async def test_a_save_that_fails_halfway_leaves_no_piece(new_stream, tmp_path, monkeypatch, failure, error):
    stream = new_stream()
    before = await forgetting(stream)
    (tmp_path / "commands-0-0-5.jsonl.gz.part").write_text("from a trim that was killed")
    monkeypatch.setattr(gzip.GzipFile, "write", Mock(side_effect=failure))
    with pytest.raises(error, match=r"cannot write .*commands-0.*(No space left|no route)"):
        await trim(stream.settings, before, str(tmp_path))
    assert [it.name for it in tmp_path.iterdir()] == ["layout.json"]
    assert {"commands", "decisions"} <= await places_with_marker(stream.settings)


async def test_with_saved_records_the_audit_checks_the_trimmed_history(new_stream, tmp_path_factory):
    stream, saved = new_stream(), str(tmp_path_factory.mktemp("saved"))
    await stream.run([command("register", KEPT, actor="bob")])
    with (bundle := stream.stack.folder / "bundle").open("wb") as file:
        await write_bundle(stream.settings, KEPT, Ed25519PrivateKey.generate(), file)
    head = read_heads([str(bundle)])
    await trim(stream.settings, await forgetting(stream), saved)
    assert "a trim deleted the earlier head" in (await stream.audit(head)).findings[0].problem
    await stream.sql("UPDATE task_decision SET decision=replace(decision, 'bob', 'alice')")
    await stream.sql("DELETE FROM task_decision WHERE decision LIKE '%\"clear\"%'")
    assert "history up to there is not compared" in (await stream.audit()).not_covered[0]
    report = await audit(stream.settings, tmp_path_factory.mktemp("audit"), head, saved=saved)
    assert [(it.check, it.task, it.field) for it in report.findings] == [("table", KEPT, "decision")]
    assert "1 trimmed decisions that the tables lack" in report.not_covered[0]


def test_the_scratch_folder_of_a_killed_command_goes_and_one_in_use_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with scratch_folder() as used:
        (used / "state.db").write_text(MARKER)
        shutil.copytree(used.parent, used.parent.with_name(f"{used.parent.name}-killed"))
        with scratch_folder():
            assert list(tmp_path.rglob("state.db")) == [used / "state.db"]
    assert not list(tmp_path.iterdir())


async def test_forgetting_as_fast_as_adding_keeps_a_flat_size(new_stream):
    stream, sizes = await new_stream().run(lifetime(KEPT, "stays")), []
    for number in range(10):
        tasks = [task_in(index % 2, f"task-{number}-{index}") for index in range(6)]
        await stream.run([it for task in tasks for it in lifetime(task)], partitions=[0, 1], snapshot=True)
        await stream.run([command("forget", task) for task in tasks], partitions=[0, 1])
        await trim(stream.settings, await moment())
        files = [stream.stack.folder / name for name in ("log.db", "tables.db", "writer-0.db", "writer-1.db")]
        rows = {name: len(items) for name, items in (await contents(stream.settings)).items()}
        sizes.append((rows, [file.stat().st_size for file in files]))
    assert all(rows == sizes[0][0] for rows, _ in sizes)
    assert all(last <= second * 1.1 for last, second in zip(sizes[-1][1], sizes[1][1], strict=True)), sizes
