"""Decisions to rows, on PostgreSQL and on SQLite."""

import asyncio
import random
import uuid
from collections import Counter

import asyncpg
import msgspec
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, delete, func, make_url, select, text

from attemptlog import Settings, Task
from attemptlog.base.errors import Misconfigured
from attemptlog.tables.database import create_tables, open_database
from attemptlog_events import Checkpoint
from attemptlog_events.records import encode_record
from attemptlog_projections import queries
from attemptlog_projections.changes import TablesDiverged
from attemptlog_projections.identity import STREAM
from attemptlog_projections.migrate import VERSION_TABLE
from attemptlog_projections.projection import Advance, Projection, StaleCheckpoint
from attemptlog_projections.tables import EXECUTORS, MAILBOX, TABLES, define_tables
from tests.support.walk import walk

TASKS = [Task("etl", 'it\'s "a"/run; --', f"t{number}") for number in range(4)]
STEPS = list(walk(11, TASKS, 1500))
ACCEPTED = [
    (step[3], Checkpoint(0, number, f"hash-{number}", number - 1, number - 1), encode_record(step[3]))
    for number, step in enumerate(STEPS, 1)
]


@pytest.fixture
def settings(new_stack, adapter):
    return new_stack(adapter, partitions=1).settings


@pytest.fixture
async def engine(settings):
    async with open_database(settings) as engine:
        yield engine


def advance(start, stop):
    return [Advance(ACCEPTED[start - 1][1] if start else Checkpoint.genesis(0), ACCEPTED[start:stop])]


async def test_rows_equal_the_writers_state_however_decisions_are_batched(engine):
    rng, start, projection = random.Random(1), 0, Projection(engine)
    while start < len(STEPS):
        stop = start + rng.choice([1, 7, 90])
        projection = rng.choice([projection, Projection(engine)])
        await projection.apply(advance(start, stop))
        start = stop
    expected = {after.task: after for *_, after in STEPS}
    async with engine.connect() as connection:
        for task, state in expected.items():
            archive, live = await queries.get_tries(connection, task)
            assert live == msgspec.structs.replace(state, clock=live.clock, remembered_commands=b"")
            assert archive == [step[3].archived for step in STEPS if step[3].task == task and step[3].archived]
        assert await queries.count_by_state(connection) == Counter(it.state or "null" for it in expected.values())


async def test_a_batch_delivered_twice_or_by_a_replaced_projector_is_refused_whole(engine):
    first, second = Projection(engine), Projection(engine)
    await first.apply(advance(0, 100))
    await second.apply(advance(100, 200))
    for projection, stale in ((first, advance(100, 300)), (second, advance(100, 200)), (second, advance(0, 50))):
        with pytest.raises(StaleCheckpoint):
            await projection.apply(stale)
    assert await first.checkpoints([0]) == {0: ACCEPTED[199][1]}
    await first.apply(advance(200, 400))
    async with engine.connect() as connection:
        for task, state in {after.task: after for *_, after in STEPS[:400]}.items():
            live = await queries.get_task(connection, task)
            assert (live.attempt_id, live.state, live.dispatch) == (state.attempt_id, state.state, state.dispatch)


async def test_no_reader_sees_an_archived_attempt_without_its_replacement(engine):
    live, history = TABLES.live, TABLES.history
    archived = select(func.count()).where(history.c.task_id == live.c.task_id).scalar_subquery()

    async def project():
        projection = Projection(engine)
        for start in range(0, 600, 4):
            await projection.apply(advance(start, start + 4))

    projecting, seen = asyncio.create_task(project()), set()
    while not projecting.done():
        async with engine.connect() as connection:
            seen.update(await connection.execute(select(live.c.try_number, archived)))
    await projecting
    assert len(seen) > 3
    assert all(count == max(0, try_number - 1) for try_number, count in seen)


async def test_a_row_removed_behind_its_back_halts_the_projection(engine):
    await Projection(engine).apply(advance(0, 100))
    async with engine.begin() as connection:
        await connection.execute(delete(TABLES.live))
    with pytest.raises(TablesDiverged):
        await Projection(engine).apply(advance(100, 200))
    assert await Projection(engine).checkpoints([0]) == {0: ACCEPTED[99][1]}


@pytest.mark.filterwarnings("ignore:.*expression-based index")
async def test_the_migrations_make_the_tables_that_the_code_declares(engine):
    declared = MetaData()
    for table in (*TABLES.metadata.tables.values(), EXECUTORS, MAILBOX, STREAM):
        table.to_metadata(declared)

    def is_compared(item, name, kind, *_):
        """Alembic compares an index on an expression by its text, which PostgreSQL rewrites."""
        return kind != "index" or not name.startswith("task_decision_")

    def differences(connection):
        options = {"version_table": VERSION_TABLE, "compare_type": True, "include_object": is_compared}
        return compare_metadata(MigrationContext.configure(connection, opts=options), declared)

    async with engine.connect() as connection:
        assert await connection.run_sync(differences) == []


@pytest.mark.parametrize("adapter", ["kafka"])
async def test_postgresql_finds_the_migrated_indexes_equal_to_the_declared_ones(engine):
    query = text("SELECT indexdef FROM pg_indexes WHERE schemaname = current_schema() AND tablename = :name")
    async with engine.connect() as connection:
        await connection.run_sync(define_tables("declared_").metadata.create_all)
        for name in TABLES.metadata.tables:
            migrated = set(await connection.scalars(query, {"name": name}))
            declared = await connection.scalars(query, {"name": f"declared_{name}"})
            assert migrated == {it.replace("declared_", "") for it in declared} != set()


async def test_another_programs_task_instance_table_is_left_alone(engine, settings):
    async with engine.begin() as connection:
        await connection.execute(text(f"DROP TABLE {VERSION_TABLE}"))
    with pytest.raises(Misconfigured, match="not attemptlog's; choose another"):
        await create_tables(engine, settings)


async def test_a_database_that_cannot_hold_every_id_is_refused(attemptlog_postgres):
    name = f"latin_{uuid.uuid4().hex}"
    settings = Settings(database_url=make_url(attemptlog_postgres).set(database=name).render_as_string(False))
    server = await asyncpg.connect(attemptlog_postgres)
    await server.execute(f"CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    try:
        async with open_database(settings) as engine:
            with pytest.raises(Misconfigured, match="encoding is LATIN1"):
                await create_tables(engine, settings)
    finally:
        await server.execute(f"DROP DATABASE {name} WITH (FORCE)")
        await server.close()
