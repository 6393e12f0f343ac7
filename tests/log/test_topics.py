"""Services refuse topics that are set up to lose or misplace records."""

import uuid

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from attemptlog.base.errors import BadInput, Misconfigured
from attemptlog.base.settings import Settings
from attemptlog.log import create_log, open_log
from attemptlog.log.interface import Message
from attemptlog.log.kafka import topics
from attemptlog.log.kafka.connection import admin_client
from attemptlog.log.layout import STREAM_ID
from attemptlog.runtime.services import initialise
from attemptlog.testing.cleanup import remove_topics_and_schema

APPEND_TIME = {"message.timestamp.type": "LogAppendTime"}


async def refusal(settings):
    """Brokers hear of a change a moment after the controller accepts it."""
    for _ in range(100):
        try:
            async with open_log(settings, verify=True):
                pass
        except Misconfigured as error:
            return str(error)
    raise AssertionError("the topics were accepted")


async def configure(stack, config):
    async with admin_client(stack.settings, "a test") as admin:
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, stack.commands_topic, config)])


async def test_create_time_and_compaction_are_refused(new_stack):
    stack = new_stack()
    await configure(stack, {"retention.ms": "-1", "cleanup.policy": "compact"})
    problems = await refusal(stack.settings)
    assert "message.timestamp.type=CreateTime, and needs LogAppendTime" in problems
    assert "cleanup.policy=compact, and needs delete" in problems


async def test_expiry_must_be_allowed_on_purpose(new_stack):
    stack = new_stack()
    await configure(stack, APPEND_TIME | {"retention.ms": "86400000"})
    assert "retention.ms=86400000, and needs -1 (see ATTEMPTLOG_ALLOW_EXPIRY)" in await refusal(stack.settings)
    async with open_log(stack.settings.model_copy(update={"allow_expiry": True}), verify=True) as log:
        assert log.partitions == 3


async def test_a_changed_partition_count_is_refused(new_stack):
    stack = new_stack()
    with pytest.raises(Misconfigured, match="3 partitions, a number that cannot change"):
        await create_log(stack.settings.model_copy(update={"partitions": 4}))
    async with admin_client(stack.settings, "a test") as admin:
        await admin.create_partitions({stack.commands_topic: NewPartitions(4)})
    assert "has 4 partitions, but `init` fixed 3" in await refusal(stack.settings)


async def test_topics_that_were_never_created_ask_for_init(new_stack):
    assert "run `attemptlog init`" in await refusal(new_stack().settings.model_copy(update={"prefix": "absent"}))


async def lose_the_layout(settings, how):
    topic = f"{settings.prefix}.layout"
    async with admin_client(settings, "a test") as admin:
        if how == "expired":
            await admin.delete_records({TopicPartition(topic, 0): RecordsToDelete(1)})
        else:
            await admin.delete_topics([topic])
    return await refusal(settings)


async def stream_id_of(settings):
    async with open_log(settings, verify=True) as log:
        return log.stream_id


async def test_a_layout_that_could_expire_is_refused_until_init_has_mended_it(new_stack):
    settings = new_stack(allow_expiry=True).settings
    async with admin_client(settings, "a test") as admin:
        config = {"retention.ms": "86400000"}
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, f"{settings.prefix}.layout", config)])
    assert "layout has retention.ms=86400000" in await refusal(settings)
    assert "keeps its record for good" in (await create_log(settings))[0]
    assert await stream_id_of(settings)


@pytest.mark.parametrize("how", ["expired", "deleted"])
async def test_init_restores_a_lost_layout_with_the_id_in_the_decisions(new_stack, how):
    settings = new_stack().settings
    async with open_log(settings) as log:
        await log.append("decisions", 2, [Message(b"{}", headers=[(STREAM_ID, log.stream_id.encode())])])
    assert "run `attemptlog init`" in await lose_the_layout(settings, how)
    unsized = Settings(kafka_bootstrap_servers=settings.kafka_bootstrap_servers, prefix=settings.prefix)
    assert f"restored the layout of stream {log.stream_id}" in await create_log(unsized)
    async with open_log(settings, verify=True) as restored:
        assert (restored.stream_id, restored.partitions) == (log.stream_id, 3)


async def test_init_takes_the_id_from_the_tables_and_never_makes_one_up(new_stack):
    settings = new_stack().settings
    stream_id = await stream_id_of(settings)
    assert "has expired" in await lose_the_layout(settings, "expired")
    with pytest.raises(Misconfigured, match="give `init --stream-id`"):
        await create_log(settings)
    await initialise(settings)
    assert await stream_id_of(settings) == stream_id


async def test_init_leaves_out_a_setting_that_the_cluster_refuses_and_says_so(attemptlog_kafka, monkeypatch):
    # A managed cluster refuses by policy. Any broker refuses a setting that it does not know.
    monkeypatch.setitem(topics.REQUIRED, "unheard.of", "false")
    settings = Settings(kafka_bootstrap_servers=attemptlog_kafka, prefix=f"test_{uuid.uuid4().hex}", partitions=1)
    try:
        remarks = await create_log(settings)
        assert remarks[-1] == "the cluster does not let a topic set unheard.of=false, so its own values apply"
        assert await stream_id_of(settings)
    finally:
        await remove_topics_and_schema(settings)


async def test_init_refuses_fewer_replicas_than_it_was_asked_for(new_stack):
    with pytest.raises(Misconfigured, match=r"has replication \d, not 9"):
        await create_log(new_stack().settings.model_copy(update={"replication": 9}))


@pytest.mark.parametrize("servers", ["PLAINTEXT://127.0.0.1:9092", "127.0.0.1:x", "127.0.0.1:99999", "127.0.0.1:1 b:2"])
async def test_a_malformed_address_is_no_outage(servers):
    with pytest.raises(BadInput, match="is not of the form HOST:PORT"):
        await create_log(Settings(kafka_bootstrap_servers=servers))


async def test_a_session_timeout_that_the_brokers_refuse_is_no_outage(new_stack):
    async with open_log(new_stack(kafka_session_timeout=3600).settings) as log:
        with pytest.raises(BadInput, match="ATTEMPTLOG_KAFKA_SESSION_TIMEOUT"):
            async with log.subscribe("commands", "writer") as subscription:
                await subscription.poll()
