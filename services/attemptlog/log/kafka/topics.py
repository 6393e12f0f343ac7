"""Creating the topics, and checking that they are still set up to lose nothing."""

import asyncio
from collections.abc import Iterator

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from attemptlog.base.errors import Misconfigured
from attemptlog.base.settings import Settings
from attemptlog.log.interface import STREAMS
from attemptlog.log.kafka.connection import (
    REQUEST_SECONDS,
    admin_client,
    connection_options,
    kafka_errors,
    start_client,
    topic_name,
)
from attemptlog.log.layout import Layout

_MAX_BATCH_BYTES = 1024 * 1024
_REQUIRED = {
    "message.timestamp.type": "LogAppendTime",
    "cleanup.policy": "delete",
    "unclean.leader.election.enable": "false",
}
_KEEP_EVERYTHING = {"retention.ms": "-1", "retention.bytes": "-1"}


async def create_topics(settings: Settings) -> None:
    async with admin_client(settings, "the creation of topics") as admin:
        existing = set(await admin.list_topics())
        layout = await _first_layout(settings) if topic_name(settings, "layout") in existing else None
        if layout is None:
            brokers = len((await admin.describe_cluster())["brokers"])
            await _create(admin, settings, existing, settings.replication or min(3, brokers))
            await _verify(admin, settings, settings.partitions)
            await _record_layout(settings)
            return
        if "partitions" in settings.model_fields_set and settings.partitions != layout.partitions:
            raise Misconfigured(f"the stream has {layout.partitions} partitions, a number that cannot change")
        # A topic that has vanished since is a loss to report, not something to create again empty.
        await _verify(admin, settings, layout.partitions)


async def read_layout(settings: Settings, *, verify: bool) -> Layout:
    layout = await _first_layout(settings)
    if layout is None:
        name = topic_name(settings, "layout")
        # Kafka hides a topic from a user who has no right to it.
        hint = "" if settings.kafka_security_protocol == "PLAINTEXT" else ", or let this user read it"
        raise Misconfigured(f"Kafka has no topic {name} yet; run `attemptlog init`{hint}")
    if verify:
        async with admin_client(settings, "the check of the topics") as admin:
            await _verify(admin, settings, layout.partitions)
    return layout


async def _create(admin: AIOKafkaAdminClient, settings: Settings, existing: set[str], replication: int) -> None:
    config = _REQUIRED | _KEEP_EVERYTHING
    config |= {"min.insync.replicas": str(min(2, replication)), "max.message.bytes": str(_MAX_BATCH_BYTES)}
    sizes = {topic_name(settings, stream): settings.partitions for stream in STREAMS}
    sizes[topic_name(settings, "layout")] = 1
    absent = [
        NewTopic(name, size, replication, topic_configs=config) for name, size in sizes.items() if name not in existing
    ]
    if absent:
        for name, code, *detail in (await admin.create_topics(absent)).topic_errors:
            if code not in (0, errors.TopicAlreadyExistsError.errno):
                raise Misconfigured(f"Kafka did not create {name}: {errors.for_code(code).__name__} {detail}")


async def _record_layout(settings: Settings) -> None:
    producer = AIOKafkaProducer(**connection_options(settings), acks="all")
    try:
        await producer.start()
        layout = msgspec.json.encode(Layout.new(settings.partitions))
        await producer.send_and_wait(topic_name(settings, "layout"), layout, partition=0)
    finally:
        await producer.stop()


async def _first_layout(settings: Settings) -> Layout | None:
    """Two `init`s at once both append a layout. The first one counts."""
    source = TopicPartition(topic_name(settings, "layout"), 0)
    consumer = AIOKafkaConsumer(**connection_options(settings), auto_offset_reset="earliest", fetch_max_wait_ms=10)
    try:
        with kafka_errors(f"at {settings.kafka_bootstrap_servers}"):
            await start_client(consumer, settings)
            if source.topic not in await consumer.topics():
                return None
            consumer.assign([source])
            async with asyncio.timeout(REQUEST_SECONDS):
                if (await consumer.end_offsets([source]))[source] == 0:
                    return None
                value = (await consumer.getone()).value
    finally:
        await consumer.stop()
    try:
        return msgspec.json.decode(value or b"", type=Layout)
    except ValueError as error:
        raise Misconfigured(f"{source.topic} does not begin with a layout: {error}") from None


async def _verify(admin: AIOKafkaAdminClient, settings: Settings, partitions: int) -> None:
    # Brokers learn of a new topic a moment after it is created.
    for attempts_left in reversed(range(20)):
        problems = await _problems(admin, settings, partitions)
        if not attempts_left or not any(problem.endswith("is missing") for problem in problems):
            break
        await asyncio.sleep(0.2)
    if problems:
        raise Misconfigured("; ".join(problems))


async def _problems(admin: AIOKafkaAdminClient, settings: Settings, partitions: int) -> list[str]:
    names = {topic_name(settings, stream): stream for stream in STREAMS}
    existing = set(await admin.list_topics())
    if absent := [name for name in names if name not in existing]:
        return [f"topic {name} is missing" for name in absent]
    configs = {
        resource[3]: {entry[0]: entry[1] for entry in resource[4]}
        for response in await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name) for name in names])
        for resource in response.resources
    }
    problems: list[str] = []
    for topic in await admin.describe_topics(list(names)):
        name, found = topic["topic"], topic["partitions"]
        if not found or not configs.get(name):
            problems.append(f"topic {name}, or the right to describe its configuration, is missing")
        elif len(found) != partitions:
            problems.append(f"topic {name} has {len(found)} partitions, but `init` fixed {partitions}")
        else:
            may_expire = settings.allow_expiry and names[name] != "snapshots"
            problems += _config_problems(name, configs[name], len(found[0]["replicas"]), may_expire)
    return problems


def _config_problems(name: str, config: dict[str, str], replicas: int, may_expire: bool) -> Iterator[str]:
    for key, wanted in (_REQUIRED if may_expire else _REQUIRED | _KEEP_EVERYTHING).items():
        if config.get(key, wanted) != wanted:
            hint = " (see ATTEMPTLOG_ALLOW_EXPIRY)" if key in _KEEP_EVERYTHING else ""
            yield f"topic {name} has {key}={config[key]}, and needs {wanted}{hint}"
    if int(config.get("min.insync.replicas", replicas)) < min(2, replicas):
        yield f"topic {name} has {replicas} replicas, and needs min.insync.replicas of 2 or more"
    if int(config.get("max.message.bytes", _MAX_BATCH_BYTES)) < _MAX_BATCH_BYTES:
        yield f"topic {name} needs max.message.bytes of {_MAX_BATCH_BYTES} or more"
