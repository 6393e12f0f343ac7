"""Behind a real PgBouncer, across a real failover, and beside a projector that has frozen."""

import asyncio
from dataclasses import asdict

import pytest
from pydantic import SecretStr
from sqlalchemy import make_url

from attemptlog.base.errors import AttemptlogError, Misconfigured, NotAllowed, Unavailable
from attemptlog.launcher import LocalPostgres
from attemptlog.tables.database import database_errors, open_database, reading, verify_tables
from attemptlog.testing import Stack
from attemptlog.tools.rebuild.exclusion import sole_rebuilder
from attemptlog.tools.rebuild.run import rebuild
from tests.projector.support import decided, is_in, projecting, until
from tests.support.commands import command, retried_then_cleared, running
from tests.support.history import contents, execute
from tests.tables.servers import demote, pgbouncer, standby_of
from tests.tools.audit.streams import Stream, task_in

pytestmark = pytest.mark.slow
TASK = task_in(0)


@pytest.fixture(scope="module")
def pooler(attemptlog_postgres, tmp_path_factory):
    with pgbouncer(tmp_path_factory.mktemp("pgbouncer"), attemptlog_postgres) as url:
        yield url


def with_url(settings, url):
    return settings.model_copy(update={"database_url": SecretStr(url)})


async def test_everything_works_through_pgbouncer_and_stays_in_its_schema(pooler, tmp_path):
    with Stack(tmp_path, None, pooler, partitions=2) as stack:
        stack.serve("writer", "projector", "api")
        stack.send_all(retried_then_cleared(TASK))
        assert len(stack.tries(TASK)) == 3
        before = await contents(stack)
        assert (await rebuild(stack.settings)).archived_attempts == 2
        assert await contents(stack) == before
        stack.send(command("mark", TASK, state="success"))
        stack.wait_for(TASK, "success")
        past = stack.http.get("/v1/tries", params=asdict(TASK) | {"as_of": "2100-01-01T00:00:00Z"})
        assert len(past.raise_for_status().json()["tries"]) == 3
        assert (await Stream(stack).audit()).findings == []
        ours = f"SELECT tablename FROM pg_tables WHERE schemaname = '{stack.settings.database_schema}'"
        assert {*before, "attemptlog_version", "attemptlog_stream"} <= {name for (name,) in await execute(stack, ours)}
        assert await execute(stack, "SELECT count(*) FROM pg_prepared_statements") == [(0,)]
        # Whoever gets one of these sessions next finds none of our settings in it.
        async with open_database(stack.settings) as engine, engine.connect() as connection:
            bare = (await connection.get_raw_connection()).driver_connection
            assert {await bare.fetchval("SHOW search_path") for _ in range(6)} == {'"$user", public'}


async def test_through_pgbouncer_a_second_rebuild_is_refused_and_the_lock_is_given_back(pooler, tmp_path):
    with Stack(tmp_path, None, pooler, partitions=2) as stack:
        async with open_database(stack.settings) as engine, sole_rebuilder(engine):
            for _ in range(4):
                with pytest.raises(AttemptlogError, match="another rebuild"):
                    await rebuild(stack.settings)
        for _ in range(2):
            await rebuild(stack.settings)


async def test_a_rebuild_that_has_lost_its_lock_goes_no_further(attemptlog_postgres, tmp_path):
    with Stack(tmp_path, None, attemptlog_postgres, partitions=2) as stack:
        async with open_database(stack.settings) as engine:
            with pytest.raises(Unavailable), database_errors():
                async with sole_rebuilder(engine) as connection:
                    ours = "locktype = 'advisory' AND objid = hashtext(current_schema())::oid"
                    await execute(stack, f"SELECT pg_terminate_backend(pid, 60000) FROM pg_locks WHERE {ours}")
                    await connection.begin()
                    pytest.fail("it began a transaction")


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"password": "wrong"}, NotAllowed),
        ({"username": "nobody"}, NotAllowed),
        ({"database": "absent"}, Misconfigured),
        ({"query": {"sslmod": "require"}}, Misconfigured),
    ],
)
async def test_what_pgbouncer_refuses_is_no_outage(pooler, tmp_path, change, kind):
    settings = Stack(tmp_path, None, make_url(pooler).set(**change).render_as_string(False)).settings
    with pytest.raises(kind, match="refused us"):
        async with open_database(settings) as engine:
            await verify_tables(engine)


@pytest.mark.parametrize("route", ["attemptlog_postgres", "pooler"])
@pytest.mark.parametrize("halfway", [False, True], ids=["between statements", "within a statement"])
async def test_a_frozen_projector_does_not_block_its_replacement(request, tmp_path, route, halfway):
    url = request.getfixturevalue(route)
    with Stack(tmp_path, None, url, partitions=2) as stack:
        stream = await Stream(stack).run(running(TASK))
        await decided(stream, command("mark", TASK, state="success"))
        assert await execute(stack, "SHOW idle_in_transaction_session_timeout") == [("20s",)]
        hasty = with_url(stack.settings, f"{url}?idle_in_transaction_session_timeout=2s&lock_timeout=200ms")
        async with open_database(stack.settings) as engine, reading(engine) as frozen:
            await frozen.exec_driver_sql("UPDATE projector_checkpoint SET sequence = sequence")
            if halfway:
                await (await frozen.get_raw_connection()).driver_connection.prepare("SELECT 1")
            else:
                await frozen.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '2s'")
            async with projecting(hasty):
                await until(lambda: is_in(stack, TASK, "success"))
            with pytest.raises(Unavailable), database_errors():
                await frozen.commit()


async def test_a_demoted_primary_is_an_outage_that_ends_when_the_standby_is_promoted(tmp_path):
    with LocalPostgres(tmp_path / "first") as first, standby_of(first, tmp_path / "second") as second:
        both = f"{first.url.rpartition('/')[0]},{second.url.rpartition('@')[2]}"
        with Stack(tmp_path / "stack", None, both, partitions=2, database_schema="kept") as stack:
            stream = await Stream(stack).run(running(TASK))
            alone = Stack(tmp_path / "alone", None, first.url, database_schema="kept")
            standby = Stack(tmp_path / "standby", None, second.url, database_schema="kept")
            [(written,)] = await execute(stack, "SELECT pg_current_wal_lsn()::text")

            async def caught_up():
                return await execute(standby, f"SELECT pg_last_wal_replay_lsn() >= '{written}'") == [(True,)]

            await until(caught_up)
            await asyncio.to_thread(demote, first)
            await decided(stream, command("mark", TASK, state="success"))
            async with projecting(with_url(stack.settings, first.url)) as projector:
                await until(lambda: "read-only" in (projector.problem() or ""))
            with pytest.raises(Unavailable, match="read-only"):
                await rebuild(with_url(stack.settings, first.url))
            assert await is_in(alone, TASK, "running")
            async with projecting(stack.settings) as projector:
                await until(lambda: "None of the hosts" in (projector.problem() or ""))
                await execute(standby, "SELECT pg_promote()")
                await until(lambda: is_in(standby, TASK, "success"))


async def test_connections_to_a_server_that_turned_read_only_are_given_up(attemptlog_postgres, tmp_path):
    async with open_database(Stack(tmp_path, None, attemptlog_postgres).settings) as engine:
        async with engine.begin() as connection:
            await connection.exec_driver_sql("SET default_transaction_read_only = on")
        with pytest.raises(Unavailable, match="read-only"):
            async with reading(engine) as connection:
                await connection.exec_driver_sql("CREATE TEMP TABLE scratch ()")
        async with reading(engine) as connection:
            await connection.exec_driver_sql("CREATE TEMP TABLE scratch ()")
