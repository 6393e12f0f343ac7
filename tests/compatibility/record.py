"""Records what this release stores, for later ones to open: python -m tests.compatibility.record NAME

Record a new set when a format changes. Never change or remove an old one.
"""

import asyncio
import base64
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from aiokafka import AIOKafkaConsumer

from attemptlog.launcher.postgres_programs import find_postgres
from attemptlog.log import open_log
from attemptlog.log.interface import STREAMS
from attemptlog.log.placement import partition_of
from attemptlog.testing import Stack
from attemptlog.testing.servers import kafka_server, postgres_server
from tests.compatibility import history
from tests.compatibility.stored import DATA, SCHEMA_MARK, answers
from tests.support.commands import command, launch
from tests.tools.audit.streams import Stream, read


async def live_through_history(stack):
    stream = Stream(stack)
    await stream.run(history.BEFORE_THE_SNAPSHOT, partitions=(0, 1), snapshot=True)
    await stream.publish(history.TO_FORWARD, partition=1 - partition_of(history.MISPLACED.key, 2))
    await stream.publish(history.AFTER_THE_SNAPSHOT)
    services = stack.serve("writer", "projector", "api")
    stack.wait_for(history.MISPLACED, "scheduled")
    stack.wait_for(history.UNLUCKY, "skipped")
    tokens = {"warehouse": stack.send(history.ACQUIRE).token}
    grant = command("grant", history.LOCKED, try_number=1, for_dispatch=1, tokens=tokens)
    assert stack.send_all([grant, *launch(history.LOCKED)[1:]])[-1].accepted
    attempt = stack.tries(history.DONE)[-1]["attempt_id"]
    stack.http.put(f"/v1/logs/{attempt}/1/0?last=true", content=history.LOG_TEXT).raise_for_status()
    expected = {
        "answers": answers(stack, [it.key for it in history.TASKS]),
        "heads": [it.head for it in (await stream.audit()).partitions],
    }
    services.stop()
    return expected


async def topics(stack):
    def text(value):
        return value and base64.b64encode(value).decode()

    async with open_log(stack.settings) as log:
        records = [
            [stream, partition, it.timestamp, text(it.key), text(it.value), [(k, text(v)) for k, v in it.headers]]
            for stream in STREAMS
            for partition in range(log.partitions)
            for it in await read(log, stream, partition)
        ]
    return "".join(json.dumps(record) + "\n" for record in records)


def table_dump(stack):
    schema, url = stack.settings.database_schema, stack.settings.database_url.get_secret_value()
    argv = [find_postgres() / "pg_dump", "--inserts", "--no-owner", "--no-privileges", "--schema", schema, url]
    lines = subprocess.run(argv, capture_output=True, text=True, check=True).stdout.splitlines(keepends=True)
    # Comments, psql's own commands and session settings differ between PostgreSQL's versions.
    kept = (line for line in lines if line.strip() and not line.startswith(("--", "\\", "SET ", "SELECT pg_catalog")))
    return "".join(kept).replace(schema, SCHEMA_MARK)


def pack(folder, archive):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(archive, "w:xz") as tar:
        for name in ("log.db", "tables.db", "writer", "logs"):
            tar.add(folder / name, name, filter=anonymous)


def record(target, scratch):
    with Stack(scratch / "embedded", partitions=2) as stack:
        expected = asyncio.run(live_through_history(stack))
        (target / "embedded.json").write_text(json.dumps(expected) + "\n")
        pack(stack.folder, target / "embedded.tar.xz")
    with kafka_server() as kafka, postgres_server() as url, Stack(scratch / "kafka", kafka, url, partitions=2) as stack:
        expected = asyncio.run(live_through_history(stack))
        (target / "kafka.json").write_text(json.dumps(expected) + "\n")
        (target / "topics.jsonl").write_text(asyncio.run(topics(stack)))
        (target / "layout.json").write_bytes(asyncio.run(layout(stack)))
        (target / "tables.sql").write_text(table_dump(stack))
        (target / "export.jsonl").write_text(stack.cli("export").stdout)


async def layout(stack):
    topic = f"{stack.settings.prefix}.layout"
    async with AIOKafkaConsumer(topic, bootstrap_servers=stack.bootstrap_servers, auto_offset_reset="earliest") as it:
        return (await it.getone()).value


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    (DATA / sys.argv[1]).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder:
        record(DATA / sys.argv[1], Path(folder))
