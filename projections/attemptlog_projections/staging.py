"""A second set of tables that is filled beside the serving ones and then takes their place."""

from collections.abc import Mapping

from sqlalchemy import Table, Text, and_, cast, insert, inspect, or_, select, text
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlalchemy.schema import CreateTable

from attemptlog_projections.migrate import VERSION_TABLE
from attemptlog_projections.tables import EXECUTORS, MAILBOX, TABLES, Tables, define_tables

PREFIX = "rebuild_"
# Under PostgreSQL's one second of deadlock_timeout, so that we give way before a reader is chosen as the victim.
_LOCK_PATIENCE = "500ms"
_DEPENDENTS = text("""
    SELECT DISTINCT pg_describe_object(classid, objid, 0) FROM pg_depend
    LEFT JOIN pg_constraint ON classid = 'pg_constraint'::regclass AND pg_constraint.oid = objid
    WHERE refobjid = to_regclass(:name) AND deptype = 'n' AND conrelid IS DISTINCT FROM refobjid
""")
_ACCESS_STATEMENTS = text("""
    SELECT format('ALTER TABLE %I OWNER TO %s', CAST(:staged AS text), relowner::regrole)
    FROM pg_class WHERE oid = to_regclass(:name)
    UNION ALL
    SELECT format('GRANT %s ON %I TO %s', privilege_type, CAST(:staged AS text),
                  CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
           || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
    FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass(:name)
""")


class Staging:
    """Every method runs in the caller's transaction."""

    def __init__(self, connection: AsyncConnection) -> None:
        self._connection = connection
        self._postgres = connection.dialect.name == "postgresql"
        self.tables: Tables = define_tables(PREFIX)
        self._pairs = list(zip(TABLES.metadata.tables.values(), self.tables.metadata.tables.values(), strict=True))
        if not self._postgres:
            # SQLite cannot rename a constraint, and needs its name to be unique only within the table.
            for constraint in (it for _, staged in self._pairs for it in staged.constraints):
                constraint.name = str(constraint.name).removeprefix(PREFIX)

    async def serving(self) -> list[Table]:
        """The serving tables that exist."""
        names = await self._connection.run_sync(lambda connection: inspect(connection).get_table_names())
        return [table for table, _ in self._pairs if table.name in names]

    async def dependents(self) -> list[str]:
        """Views and foreign keys on the serving tables, with which PostgreSQL would refuse to drop them."""
        found: set[str] = set()
        for table, _ in self._pairs if self._postgres else ():
            found.update(await self._connection.scalars(_DEPENDENTS, {"name": table.name}))
        return sorted(name.removeprefix("rule _RETURN on ") for name in found)

    async def drop(self) -> None:
        await self._take_sqlite_write_lock()
        for _, staged in self._pairs:
            await self._run(f"DROP TABLE IF EXISTS {staged.name}")

    async def create(self) -> None:
        """Leaves out the indexes, which are quicker to build once the rows are there."""
        await self.drop()
        for _, staged in self._pairs:
            await self._connection.execute(CreateTable(staged))

    async def keep_decisions(self, up_to: Mapping[int, int]) -> int:
        """Copies each partition's serving decisions up to a sequence number, and returns how many.

        Only those on the staged tasks: the serving tables may be a backup from before some task was forgotten.
        """
        await self._take_sqlite_write_lock()
        serving = TABLES.decisions
        if not up_to or serving not in await self.serving():
            return 0
        wanted = or_(*(and_(serving.c.log_partition == p, serving.c.sequence <= last) for p, last in up_to.items()))
        live = self.tables.live.c
        key = live.dag_id + "/" + live.run_id + "/" + live.task_id + "/" + cast(live.map_index, Text)
        kept = select(serving).where(wanted, serving.c.task_key == key, serving.c.at >= live.registered_at)
        copy = insert(self.tables.decisions).from_select(serving.columns.keys(), kept)
        return (await self._connection.execute(copy.execution_options(preserve_rowcount=True))).rowcount

    async def prepare(self) -> None:
        """Does the slow part of a swap while nothing is locked. SQLite cannot rename an index, so its part waits."""
        for _, staged in self._pairs if self._postgres else ():
            for index in staged.indexes:
                await self._connection.run_sync(index.create)
            await self._run(f"ANALYZE {staged.name}")

    async def hold_projectors(self) -> None:
        """Keeps the serving tables where they are until the transaction ends. They can still be read."""
        await self._take_sqlite_write_lock()
        if self._postgres and TABLES.checkpoints in await self.serving():
            await self._run(f"LOCK TABLE {TABLES.checkpoints.name} IN EXCLUSIVE MODE")

    async def swap(self) -> None:
        """On PostgreSQL it fails, rather than queue, behind a long read: every later read would queue behind it."""
        serving = await self.serving()
        if self._postgres and serving:
            await self._run(f"SET LOCAL statement_timeout = '{_LOCK_PATIENCE}'")
            await self._run(f"LOCK TABLE {', '.join(table.name for table in serving)} IN ACCESS EXCLUSIVE MODE")
            await self._run("SET LOCAL statement_timeout = DEFAULT")
        for table, staged in self._pairs:
            if self._postgres:
                await self._copy_access(table, staged)
            await self._run(f"DROP TABLE IF EXISTS {table.name}")
            await self._run(f"ALTER TABLE {staged.name} RENAME TO {table.name}")
            await self._name_indexes(table, staged)
        for table in (EXECUTORS, MAILBOX):
            await self._connection.run_sync(table.create, checkfirst=True)

    async def _take_sqlite_write_lock(self) -> None:
        """Any write takes it. It must come first: a transaction that has read cannot wait for it."""
        if not self._postgres:
            await self._run(f"DELETE FROM {VERSION_TABLE} WHERE 0")

    async def _copy_access(self, table: Table, staged: Table) -> None:
        names = {"name": table.name, "staged": staged.name}
        for statement in (await self._connection.scalars(_ACCESS_STATEMENTS, names)).all():
            await self._run(statement)

    async def _name_indexes(self, table: Table, staged: Table) -> None:
        if not self._postgres:
            for index in table.indexes:
                await self._connection.run_sync(index.create)
            return
        # Renaming a key's index renames its constraint too.
        for name in [str(it.name) for it in staged.indexes] + [str(it.name) for it in staged.constraints]:
            if name.startswith(PREFIX):
                await self._run(f"ALTER INDEX {name} RENAME TO {name.removeprefix(PREFIX)}")

    async def _run(self, statement: str) -> None:
        await self._connection.exec_driver_sql(statement)
