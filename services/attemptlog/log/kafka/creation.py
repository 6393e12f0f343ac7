"""What `init` does in Kafka: it creates the topics, or restores a lost layout."""

from collections.abc import AsyncIterator
from contextlib import suppress

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from attemptlog.base.errors import Misconfigured, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.base.settings import Settings
from attemptlog.log.interface import STREAMS
from attemptlog.log.kafka import layout_topic, topics
from attemptlog.log.kafka.connection import admin_client, topic_name
from attemptlog.log.kafka.topics import Topic
from attemptlog.log.layout import LAYOUT_VERSION, KnownStreamId, Layout

_REPLICATION = 3
_REFUSED_SETTINGS = (errors.InvalidConfigurationError, errors.PolicyViolationError, errors.InvalidRequestError)


async def create_topics(settings: Settings, known_stream_id: KnownStreamId) -> list[str]:
    """Returns what the operator should hear of."""
    async with admin_client(settings, "the creation of topics") as admin:
        return [remark async for remark in _create_topics(admin, settings, known_stream_id)]


async def _create_topics(admin: AIOKafkaAdminClient, settings: Settings, known_id: KnownStreamId) -> AsyncIterator[str]:
    existing = await topics.describe(admin, settings)
    if "layout" in existing and (expiring := topics.expiring_settings(existing["layout"])):
        await _stop_expiry(admin, settings, existing["layout"])
        yield f"topic {existing['layout'].name} now keeps its record for good; it had {_listed(expiring)}"
    recorded, lost = None, False
    try:
        recorded = await layout_topic.first_layout(settings)
    except layout_topic.LayoutLost:
        lost = True
    if recorded is None and not lost and "decisions" in existing:
        lost = await layout_topic.has_had_decisions(settings, existing["decisions"].partitions)
    layout = recorded or (await _lost_layout(settings, existing, known_id) if lost else Layout.new(settings.partitions))
    if "partitions" in settings.model_fields_set and settings.partitions != layout.partitions:
        raise Misconfigured(f"the stream has {layout.partitions} partitions, a number that cannot change")
    # Any other topic that has vanished from a stream is a loss to report, not something to create again empty.
    sizes = {"layout": 1} | ({} if recorded or lost else dict.fromkeys(STREAMS, layout.partitions))
    if absent := {topic_name(settings, stream): size for stream, size in sizes.items() if stream not in existing}:
        replication = settings.replication or await _default_replication(admin)
        if replication < _REPLICATION and settings.replication is None:
            yield f"the topics have replication {replication}, because the cluster has no more brokers than that"
        if refused := await create_durable(admin, absent, replication):
            yield f"the cluster does not let a topic set {_listed(refused)}, so its own values apply"
    for topic in (await topics.verify(admin, settings, layout.partitions)).values():
        if topic.replicas < (settings.replication or 1):
            raise Misconfigured(
                f"topic {topic.name} has replication {topic.replicas}, not {settings.replication};"
                " add replicas with Kafka's tools, or lower ATTEMPTLOG_REPLICATION"
            )
    if recorded is None:
        await layout_topic.record_layout(settings, layout)
    if lost:
        yield f"restored the layout of stream {layout.stream_id}"


async def _lost_layout(settings: Settings, existing: dict[str, Topic], known_id: KnownStreamId) -> Layout:
    for stream in STREAMS:
        if stream not in existing:
            raise Misconfigured(f"topic {topic_name(settings, stream)} is missing")
    partitions = existing["decisions"].partitions
    stream_id = await layout_topic.remembered_stream_id(settings, partitions) or await known_id()
    if stream_id is None:
        raise Misconfigured(
            f"topic {topic_name(settings, 'layout')} has lost its record, and nothing else names the stream's id;"
            " give `init --stream-id` the name of the folder under writer/ in a writer's data folder,"
            " or 32 new hex digits if there is none"
        )
    return Layout(LAYOUT_VERSION, partitions, stream_id)


async def _default_replication(admin: AIOKafkaAdminClient) -> int:
    """Three, unless the cluster is smaller. Brokers that are down are not listed, so this looks for traces of them."""
    live = [broker["node_id"] for broker in (await admin.describe_cluster())["brokers"]]
    if len(live) >= _REPLICATION:
        return _REPLICATION
    holders = {node for topic in await admin.describe_topics() for it in topic["partitions"] for node in it["replicas"]}
    (config,) = (await topics.read_configs(admin, [ConfigResource(ConfigResourceType.BROKER, str(live[0]))])).values()
    # No consumer group works on a cluster that is smaller than this. Unable to ask, we believe only a lone broker.
    for_groups = int(config.get("offsets.topic.replication.factor") or (1 if len(live) == 1 else _REPLICATION))
    if (expected := max(len(holders.union(live)), for_groups)) > len(live):
        raise Unavailable(
            f"the cluster seems to have {expected} brokers or more, with only {len(live)} up, and topics made now would"
            " keep too few replicas; start the others, or choose a number with --replication"
        )
    return len(live)


def _config(replication: int) -> dict[str, str]:
    sizes = {"min.insync.replicas": str(min(2, replication)), "max.message.bytes": str(topics.MAX_BATCH_BYTES)}
    return topics.REQUIRED | topics.KEEP_EVERYTHING | sizes


async def create_durable(admin: AIOKafkaAdminClient, sizes: dict[str, int], replication: int) -> dict[str, str]:
    """Leaves out the settings that the cluster refuses, and returns them. Whether its own will do is checked later."""

    async def refusal(config: dict[str, str], *, trial: bool) -> errors.KafkaError | None:
        wanted = [NewTopic(name, size, replication, topic_configs=config) for name, size in sizes.items()]
        for name, code, *detail in (await admin.create_topics(wanted, validate_only=trial)).topic_errors:
            if code not in (0, errors.TopicAlreadyExistsError.errno):
                return errors.for_code(code)(f"{name}: {detail[0] if detail else ''}")
        return None

    config, refused = _config(replication), {}
    if isinstance(error := await refusal(config, trial=False), _REFUSED_SETTINGS):
        refused = {key: value for key, value in config.items() if await refusal({key: value}, trial=True)}
        error = await refusal({key: value for key, value in config.items() if key not in refused}, trial=False)
    if isinstance(error, errors.RequestTimedOutError | errors.NotControllerError):
        raise error
    if error is not None:
        raise Misconfigured(f"Kafka did not create a topic: {error}")
    return refused


async def _stop_expiry(admin: AIOKafkaAdminClient, settings: Settings, layout: Topic) -> None:
    async def has_spread() -> None:
        if topics.expiring_settings((await topics.describe(admin, settings))["layout"]):
            raise Unavailable

    # This request replaces all of a topic's settings. Those that a cluster may refuse are left to its defaults.
    wanted = topics.KEEP_EVERYTHING | {"cleanup.policy": "delete"}
    (response,) = await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, layout.name, wanted)])
    code, message, *_ = response.resources[0]
    if code:
        why = message or errors.for_code(code).__name__
        raise Misconfigured(f"topic {layout.name} needs {_listed(wanted)}, and Kafka refused the change: {why}")
    with suppress(Unavailable):
        await retrying(has_spread, patience=topics.SPREAD_SECONDS, longest_pause=0.5)


def _listed(config: dict[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in config.items())
