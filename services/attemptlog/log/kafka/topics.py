"""Checking that the topics are still set up to lose nothing."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from attemptlog.base.errors import Misconfigured, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.base.settings import Settings
from attemptlog.log.interface import STREAMS
from attemptlog.log.kafka.connection import topic_name

MAX_BATCH_BYTES = 1024 * 1024
REQUIRED = {
    "message.timestamp.type": "LogAppendTime",
    "cleanup.policy": "delete",
    "unclean.leader.election.enable": "false",
}
KEEP_EVERYTHING = {"retention.ms": "-1", "retention.bytes": "-1"}
# Brokers learn of a new topic or setting a moment after the controller has accepted it.
SPREAD_SECONDS = 4


class Topic(NamedTuple):
    name: str
    partitions: int
    replicas: int
    # Empty without the right to describe it.
    config: dict[str, str]


async def describe(admin: AIOKafkaAdminClient, settings: Settings) -> dict[str, Topic]:
    """Those of the four topics that exist, by their names without the prefix."""
    streams = {topic_name(settings, stream): stream for stream in (*STREAMS, "layout")}
    # Asking for a topic by name would create it, on brokers that are set to.
    found = [topic for topic in await admin.describe_topics() if topic["topic"] in streams and topic["partitions"]]
    resources = [ConfigResource(ConfigResourceType.TOPIC, topic["topic"]) for topic in found]
    configs = await read_configs(admin, resources)
    return {
        streams[name]: Topic(name, len(partitions), min(len(it["replicas"]) for it in partitions), configs[name])
        for name, partitions in ((topic["topic"], topic["partitions"]) for topic in found)
    }


async def read_configs(admin: AIOKafkaAdminClient, resources: list[ConfigResource]) -> dict[str, dict[str, str]]:
    return {
        resource[3]: {entry[0]: entry[1] for entry in resource[4]}
        for response in await admin.describe_configs(resources)
        for resource in response.resources
    }


async def verify(admin: AIOKafkaAdminClient, settings: Settings, partitions: int) -> dict[str, Topic]:
    topics: dict[str, Topic] = {}

    async def describe_all() -> None:
        topics.update(await describe(admin, settings))
        if not all(stream in topics and topics[stream].config for stream in STREAMS):
            raise Unavailable

    with suppress(Unavailable):
        await retrying(describe_all, patience=SPREAD_SECONDS, longest_pause=0.5)
    if problems := list(_problems(topics, settings, partitions)):
        raise Misconfigured("; ".join(problems))
    return topics


def expiring_settings(layout: Topic) -> dict[str, str]:
    """The settings by which the layout topic would lose its one record."""
    lasting = KEEP_EVERYTHING | {"cleanup.policy": "delete"}
    return {key: layout.config[key] for key, wanted in lasting.items() if layout.config.get(key, wanted) != wanted}


def _problems(topics: dict[str, Topic], settings: Settings, partitions: int) -> Iterator[str]:
    for stream in STREAMS:
        if (topic := topics.get(stream)) is None:
            yield f"topic {topic_name(settings, stream)} is missing"
        elif not topic.config:
            yield f"topic {topic.name}, or the right to describe its configuration, is missing"
        elif topic.partitions != partitions:
            yield f"topic {topic.name} has {topic.partitions} partitions, but `init` fixed {partitions}"
        else:
            yield from _config_problems(topic, stream, settings.allow_expiry)
    if (layout := topics.get("layout")) is not None:
        for key, value in expiring_settings(layout).items():
            yield f"topic {layout.name} has {key}={value}, and must keep its record for good; run `attemptlog init`"


def _config_problems(topic: Topic, stream: str, allow_expiry: bool) -> Iterator[str]:
    name, _, replicas, config = topic
    could_expire = stream != "snapshots"
    for key, wanted in (REQUIRED if allow_expiry and could_expire else REQUIRED | KEEP_EVERYTHING).items():
        if config.get(key, wanted) != wanted:
            hint = " (see ATTEMPTLOG_ALLOW_EXPIRY)" if key in KEEP_EVERYTHING and could_expire else ""
            yield f"topic {name} has {key}={config[key]}, and needs {wanted}{hint}"
    if int(config.get("min.insync.replicas", replicas)) < min(2, replicas):
        yield f"topic {name} has {replicas} replicas, and needs min.insync.replicas of 2 or more"
    if int(config.get("max.message.bytes", MAX_BATCH_BYTES)) < MAX_BATCH_BYTES:
        yield f"topic {name} needs max.message.bytes of {MAX_BATCH_BYTES} or more"
