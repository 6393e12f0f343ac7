"""The topics that `init` leaves out, so that only a deployment that uses them needs them and their ACLs."""

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from attemptlog.base.errors import Misconfigured, Unavailable
from attemptlog.base.settings import Settings
from attemptlog.log.interface import Stream
from attemptlog.log.kafka.connection import admin_client, topic_name

_INHERITED = ("min.insync.replicas", "max.message.bytes", "unclean.leader.election.enable", "cleanup.policy")
_KEEP_EVERYTHING = {"retention.ms": "-1", "retention.bytes": "-1"}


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
            await _create_like(admin, name, topic_name(settings, "decisions"))
            return
        found = len((await admin.describe_topics([name]))[0]["partitions"])
    if not found:
        raise Unavailable(f"Kafka does not know the partitions of {name} yet")
    if found != partitions:
        raise Misconfigured(f"topic {name} has {found} partitions and needs {partitions}; delete it, or add some")
    # Events may expire if their readers are quick enough. A position must outlast any pause.
    for key, wanted in {"cleanup.policy": "delete", **({} if stream == "events" else _KEEP_EVERYTHING)}.items():
        if config.get(key, wanted) != wanted:
            raise Misconfigured(f"topic {name} has {key}={config[key]}, and needs {wanted}")


async def _create_like(admin: AIOKafkaAdminClient, name: str, model: str) -> None:
    partitions = (await admin.describe_topics([model]))[0]["partitions"]
    config = await _config(admin, model)
    if not partitions or config is None:
        raise Unavailable(f"Kafka did not describe {model}")
    inherited = {key: config[key] for key in _INHERITED if key in config}
    topic = NewTopic(name, len(partitions), len(partitions[0]["replicas"]), topic_configs=inherited | _KEEP_EVERYTHING)
    for _, code, *detail in (await admin.create_topics([topic])).topic_errors:
        if code not in (0, errors.TopicAlreadyExistsError.errno):
            problem = Unavailable if errors.for_code(code).retriable else Misconfigured
            raise problem(f"Kafka did not create {name}: {errors.for_code(code).__name__} {detail}")


async def _config(admin: AIOKafkaAdminClient, name: str) -> dict[str, str] | None:
    """Unlike a list of topics, this tells one that is absent from one that is hidden from us."""
    (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
    code, _, _, _, entries = response.resources[0]
    if code == errors.UnknownTopicOrPartitionError.errno:
        return None
    if code:
        raise errors.for_code(code)(name)
    return {entry[0]: entry[1] for entry in entries}
