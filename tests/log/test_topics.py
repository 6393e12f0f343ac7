"""Services refuse topics that are set up to lose or misplace records."""

import pytest
from aiokafka.admin import NewPartitions
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from attemptlog.base.errors import Misconfigured
from attemptlog.log import create_log, open_log
from attemptlog.log.kafka.connection import admin_client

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
