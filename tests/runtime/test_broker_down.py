"""A cluster of three, with one broker down."""

import asyncio
import itertools
from contextlib import suppress

import pytest

from attemptlog import Task, commands
from attemptlog.base.aio import cancel
from attemptlog.base.errors import Unavailable
from attemptlog.base.settings import Settings
from attemptlog.launcher import LocalKafka
from attemptlog.log import create_log, open_log
from attemptlog.log.gateway import Gateway
from attemptlog.log.kafka.connection import admin_client
from attemptlog.log.placement import partition_of
from attemptlog.runtime.services import initialise, running
from attemptlog.tables.database import open_database
from attemptlog.tables.status import StatusReader
from tests.runtime.support import soon

pytestmark = pytest.mark.slow


async def leaders(settings):
    async with admin_client(settings, "a test") as admin:
        topics = await admin.describe_topics()
    return {topic["topic"]: {it["partition"]: it["leader"] for it in topic["partitions"]} for topic in topics}


async def broker_count(settings):
    """None if the request went to the dead broker, which is listed for a few seconds more."""
    with suppress(Unavailable):
        async with admin_client(settings, "a test") as admin:
            return len((await admin.describe_cluster())["brokers"])


async def test_init_reduces_no_replication_and_the_other_partitions_go_on(tmp_path):
    with LocalKafka(tmp_path / "kafka", brokers=3) as kafka:
        # With one replica, a broker's partitions have no leader while it is down.
        settings = Settings(
            data=tmp_path,
            kafka_bootstrap_servers=kafka.bootstrap_servers,
            database_url=f"sqlite:///{tmp_path}/tables.db",
            partitions=6,
            replication=1,
        )
        await initialise(settings)
        async with running(settings, ["writer"], None) as process:
            await process.ready()
            led = await leaders(settings)
            down = next(node for node in kafka.nodes if node != led["attemptlog.layout"][0])
            lost = {
                stream: {p for p, node in led[f"attemptlog.{stream}"].items() if node == down}
                for stream in ("commands", "decisions")
            }
            silent = lost["commands"] | lost["decisions"]
            kafka.kill(down)
            await soon(lambda: broker_count(settings), lambda count: count == 2)

            with pytest.raises(Unavailable, match="3 brokers or more, with only 2 up"):
                await create_log(settings.model_copy(update={"prefix": "other", "replication": None}))

            async with open_log(settings) as log, open_database(settings) as engine:
                gateway = await Gateway.open(log, 60, outlive_damage=True)
                following = asyncio.create_task(gateway.run())
                tasks = (Task("etl", "today", f"t{number}") for number in itertools.count())
                task = next(it for it in tasks if partition_of(it.key, 6) not in silent)
                assert set(gateway.unreadable) == lost["decisions"]
                assert (await gateway.decide(commands.Register(task=task))).accepted

                async def unreadable():
                    partitions = (await StatusReader(log, engine, gateway).read()).partitions
                    return {it.partition for it in partitions if "unreadable" in [stall.cause for stall in it.stalls]}

                await soon(unreadable, lambda found: found == silent)
                await cancel([following])
