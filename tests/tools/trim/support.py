"""Tasks that carry a marker, and looking for it wherever anything is kept."""

import asyncio
import subprocess
from datetime import UTC, datetime

from sqlalchemy import inspect

from attemptlog.log import open_log
from attemptlog.log.interface import OPTIONAL_STREAMS, STREAMS
from attemptlog.state import snapshots
from attemptlog.tables.database import open_database
from tests.support.commands import OWNER, command, launch
from tests.tools.audit.streams import read

MARKER = "marker-that-must-go"


def lifetime(task, text=MARKER):
    """Two tries, with the text in a command line, a note, an error and values."""
    return [
        command("register", task, note=text),
        *launch(task),
        command("put-value", task, try_number=1, key="small", value=text),
        command("put-value", task, try_number=1, key="large", value=[text] * 500),
        command("finish", task, try_number=1, state="failed", error=text),
        command("clear", task, note=text),
        *launch(task, 2),
        command("register", task, run={"argv": ["echo", text]}),
        command("finish", task, try_number=2, state="success", **OWNER),
    ]


async def moment():
    """A time after every command so far, and before every later one."""
    await asyncio.sleep(0.003)
    now = datetime.now(UTC)
    await asyncio.sleep(0.003)
    return now


async def contents(settings):
    """What each topic and table holds, as text. Snapshots are unpacked."""
    found = {}
    async with open_log(settings) as log, open_database(settings) as engine:
        for stream in [it for it in (*STREAMS, *OPTIONAL_STREAMS) if it != "notifier" and await log.has(it)]:
            items = found[stream] = []
            for partition in range(log.partitions):
                items += [repr(record.value) for record in await read(log, stream, partition)]
                if stream in ("snapshots", "trims"):
                    async for _, manifest in snapshots.manifests(log, partition, stream):
                        items += [repr(row) async for _, rows in snapshots.read_snapshot(log, manifest) for row in rows]
        async with engine.connect() as connection:
            for name in await connection.run_sync(lambda it: inspect(it).get_table_names()):
                found[name] = [repr(tuple(row)) for row in await connection.exec_driver_sql(f"SELECT * FROM {name}")]
    return found


async def places_with_marker(settings):
    # In another process: closing a file in this one would drop SQLite's locks on it.
    files = subprocess.run(["grep", "-rl", MARKER, "."], cwd=settings.data, capture_output=True, text=True).stdout
    return {name for name, items in (await contents(settings)).items() if MARKER in "".join(items)} | set(files.split())
