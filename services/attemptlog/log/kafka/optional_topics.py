"""The topics that `init` leaves out, so that only a deployment that uses them needs them and their ACLs."""

from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from attemptlog.base.errors import Misconfigured, Unavailable
from attemptlog.base.settings import Settings
from attemptlog.log.interface import Stream
from attemptlog.log.kafka.connection import admin_client, topic_name
from attemptlog.log.kafka.creation import create_durable
from attemptlog.log.kafka.topics import KEEP_EVERYTHING


async def has_topic(settings: Settings, stream: Stream) -> bool:
    name = topic_name(settings, stream)
    async with admin_client(settings, f"a request to describe {name}") as admin:
        return await _config(admin, name) is not None


async def add_topic(settings: Settings, stream: Stream, partitions: int) -> None:
    """Makes it as safe as the decisions are. One that an operator made beforehand is only checked."""
    name = topic_name(settings, stream)
    async with admin_client(settings, f"the creation or check of {name}") as admin:
        config = await _config(admin, name)
        if config is None:
            replicas = (await _partitions(admin, topic_name(settings, "decisions")))[0]["replicas"]
            await create_durable(admin, {name: partitions}, len(replicas))
            return
        found = len(await _partitions(admin, name))
    if found != partitions:
        raise Misconfigured(f"topic {name} has {found} partitions and needs {partitions}; delete it, or add some")
    # Events may expire if their readers are quick enough. A position must outlast any pause.
    for key, wanted in {"cleanup.policy": "delete", **({} if stream == "events" else KEEP_EVERYTHING)}.items():
        if config.get(key, wanted) != wanted:
            raise Misconfigured(f"topic {name} has {key}={config[key]}, and needs {wanted}")


async def _partitions(admin: AIOKafkaAdminClient, name: str) -> list[dict[str, Any]]:
    partitions: list[dict[str, Any]] = (await admin.describe_topics([name]))[0]["partitions"]
    if not partitions:
        raise Unavailable(f"Kafka does not know the partitions of {name} yet")
    return partitions


async def _config(admin: AIOKafkaAdminClient, name: str) -> dict[str, str] | None:
    """Unlike a list of topics, this tells one that is absent from one that is hidden from us."""
    (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
    code, _, _, _, entries = response.resources[0]
    if code == errors.UnknownTopicOrPartitionError.errno:
        return None
    if code:
        raise errors.for_code(code)(name)
    return {entry[0]: entry[1] for entry in entries}
