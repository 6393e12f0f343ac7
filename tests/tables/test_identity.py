"""Tables belong to one stream."""

import pytest

from attemptlog.log import create_log, open_log
from attemptlog.runtime.services import initialise, running
from attemptlog.tables import identity
from attemptlog.tables.database import open_database, reading
from attemptlog.tables.identity import OtherStream, guard_stream
from attemptlog.tables.status import read_status_directly
from attemptlog.testing import Stack
from attemptlog.tools.rebuild.run import rebuild
from attemptlog_projections import migrate
from tests.support import commands
from tests.support.history import contents, execute
from tests.tools.audit.streams import Stream, task_in

OWNER = "SELECT stream_id FROM attemptlog_stream"


@pytest.fixture
async def ours(request, adapter, tmp_path):
    servers = [None, f"sqlite:///{tmp_path}/shared.db"]
    if adapter == "kafka":
        servers = [request.getfixturevalue(name) for name in ("attemptlog_kafka", "attemptlog_postgres")]
    with Stack(tmp_path / "ours", *servers, partitions=2) as stack:
        yield await Stream(stack).run(commands.running(task_in(0)))


@pytest.fixture
async def theirs(new_stack, adapter, ours):
    """A stream that has as many decisions, and whose settings name our tables."""
    stream = await Stream(new_stack(adapter, partitions=2)).run(commands.running(task_in(0, "other")))
    tables = {name: getattr(ours.settings, name) for name in ("database_url", "database_schema")}
    stream.settings = stream.settings.model_copy(update=tables)
    return stream


async def serve(settings, role):
    async with running(settings, [role], None):
        pass


async def test_every_service_and_tool_refuses_another_streams_tables(ours, theirs):
    before, settings = await contents(ours.stack), theirs.settings
    for use in (initialise, rebuild, lambda it: serve(it, "api"), lambda it: serve(it, "projector")):
        with pytest.raises(OtherStream, match="ATTEMPTLOG_DATABASE_SCHEMA"):
            await use(settings)
    with pytest.raises(OtherStream):
        await theirs.audit()
    assert "belong to another stream" in (await read_status_directly(settings)).database_error
    assert await contents(ours.stack) == before


async def test_a_forced_rebuild_takes_the_tables_over_and_the_former_stream_stops_reading(ours, theirs, monkeypatch):
    monkeypatch.setattr(identity, "_TRUSTED_SECONDS", 0)
    async with open_log(ours.settings) as log, open_database(ours.settings) as engine:
        guard_stream(engine, log)
        async with reading(engine):
            pass
        await rebuild(theirs.settings, force=True)
        for _ in range(20):  # More than the pool holds.
            with pytest.raises(OtherStream):
                async with reading(engine):
                    pass
    assert (await theirs.audit()).findings == []


async def test_tables_that_name_no_stream_go_only_to_the_one_that_their_checkpoints_fit(ours, theirs):
    owner = await execute(ours.stack, OWNER)
    await execute(ours.stack, "DROP TABLE attemptlog_stream")
    for use in (initialise, rebuild, lambda it: serve(it, "api")):
        with pytest.raises(OtherStream, match="checkpoints do not fit"):
            await use(theirs.settings)
    await initialise(ours.settings)
    assert await execute(ours.stack, OWNER) == owner != []


@pytest.mark.parametrize("adapter", ["embedded"])
async def test_a_new_and_empty_log_adopts_no_used_tables(ours, tmp_path):
    await execute(ours.stack, "DELETE FROM attemptlog_stream")
    settings = ours.settings.model_copy(update={"data": tmp_path / "new"})
    await create_log(settings)
    with pytest.raises(OtherStream, match="records are missing"):
        await initialise(settings)


@pytest.mark.parametrize("adapter", ["embedded"])
async def test_older_tables_that_do_not_fit_are_not_upgraded_unless_a_rebuild_is_forced(theirs, tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/released.db"
    released = Stack(tmp_path / "released", None, url)
    with monkeypatch.context() as patch:
        patch.setattr(migrate, "REVISION", "0001")
        async with open_database(released.settings) as engine:
            await migrate.migrate(engine, "main")
    await execute(released, "INSERT INTO projector_checkpoint VALUES (0, 1, 'of another stream', 0, 0)")
    theirs.settings = theirs.settings.model_copy(update={"database_url": released.settings.database_url})
    with pytest.raises(OtherStream, match="checkpoints do not fit"):
        await initialise(theirs.settings)
    assert await execute(released, "SELECT version_num FROM attemptlog_version") == [("0001",)]
    await rebuild(theirs.settings, force=True)
    assert (await theirs.audit()).findings == []
