"""Putting a recorded set back where a user would have it, without this release's help."""

import asyncio
import base64
import json
import tarfile
from dataclasses import asdict
from pathlib import Path

import asyncpg
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from attemptlog import Task

DATA = Path(__file__).with_name("data")
SCHEMA_MARK = "recorded_schema"
# A broker would replace the recorded log times with its own, so the topics take the producer's until they are full.
_TOPIC_CONFIG = {"retention.ms": "-1", "message.timestamp.type": "CreateTime"}


def answers(stack, keys):
    """What the API says of each task."""

    def get(route, task):
        return stack.http.get(route, params=asdict(task) | {"fresh": True}).raise_for_status().json()

    found = {}
    for task in map(Task.from_key, keys):
        tries, decisions = get("/v1/tries", task), get("/v1/decisions", task)["decisions"]
        # Words for people may change.
        del tries["waiting_for"]
        for decision in decisions:
            del decision["explanation"]
        found[task.key] = tries | {"decisions": decisions}
    return found


def unpack_folder(recorded, folder):
    with tarfile.open(recorded / "embedded.tar.xz") as tar:
        tar.extractall(folder, filter="data")


def load_topics(recorded, stack):
    def raw(text):
        return text and base64.b64decode(text)

    address, prefix = {"bootstrap.servers": stack.bootstrap_servers}, stack.settings.prefix
    admin, producer = AdminClient(address), Producer(address | {"enable.idempotence": True})
    sizes = {f"{prefix}.commands": 2, f"{prefix}.decisions": 2, f"{prefix}.snapshots": 2, f"{prefix}.layout": 1}
    for created in admin.create_topics([NewTopic(*it, config=_TOPIC_CONFIG) for it in sizes.items()]).values():
        created.result()
    producer.produce(f"{prefix}.layout", (recorded / "layout.json").read_bytes())
    for line in (recorded / "topics.jsonl").read_text().splitlines():
        stream, partition, timestamp, key, value, headers = json.loads(line)
        headers = [(name, raw(text)) for name, text in headers]
        producer.produce(f"{prefix}.{stream}", raw(value), raw(key), partition, timestamp=timestamp, headers=headers)
    assert producer.flush(60) == 0
    change = ConfigEntry("message.timestamp.type", "LogAppendTime", incremental_operation=AlterConfigOpType.SET)
    topics = [ConfigResource("topic", name, incremental_configs=[change]) for name in sizes]
    for changed in admin.incremental_alter_configs(topics).values():
        changed.result()
    while any(it.result()[change.name].value != change.value for it in admin.describe_configs(topics).values()):
        pass


def load_tables(recorded, stack):
    async def load():
        connection = await asyncpg.connect(stack.settings.database_url.get_secret_value())
        dump = (recorded / "tables.sql").read_text()
        await connection.execute(dump.replace(SCHEMA_MARK, stack.settings.database_schema))
        await connection.close()

    asyncio.run(load())
