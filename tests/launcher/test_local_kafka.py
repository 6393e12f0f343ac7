import asyncio
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

import asyncpg
import psutil
import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from faststream import AckPolicy
from faststream.kafka import KafkaBroker

from attemptlog.launcher import Child, LaunchError, LocalKafka, LocalPostgres

pytestmark = pytest.mark.slow

OWNER = """
import sys, time
from pathlib import Path
from attemptlog.launcher import LocalKafka, LocalPostgres
with LocalKafka(Path(sys.argv[1])) as kafka, LocalPostgres(Path(sys.argv[2])) as postgres:
    print("serving", kafka.bootstrap_servers, postgres.url, flush=True)
    time.sleep(600)
"""


@pytest.fixture(scope="module")
def shared_kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[LocalKafka]:
    with LocalKafka(tmp_path_factory.mktemp("kafka") / "data, with spaces") as server:
        yield server


@pytest.fixture
def kafka(shared_kafka: LocalKafka) -> LocalKafka:
    shared_kafka.start()
    return shared_kafka


async def create_topic(servers: str, topic: str) -> None:
    admin = AIOKafkaAdminClient(bootstrap_servers=servers)
    await admin.start()
    try:
        await admin.create_topics([NewTopic(topic, num_partitions=1, replication_factor=1)])
    finally:
        await admin.close()


async def produce(servers: str, topic: str, value: bytes, compression: str | None = None) -> None:
    async with AIOKafkaProducer(
        bootstrap_servers=servers, enable_idempotence=True, compression_type=compression
    ) as producer:
        await producer.send_and_wait(topic, value)


async def consume(servers: str, topic: str, count: int, group: str | None = None) -> list[bytes]:
    consumer = AIOKafkaConsumer(
        topic,
        bootstrap_servers=servers,
        group_id=group,
        auto_offset_reset="earliest",
        session_timeout_ms=3000,
        heartbeat_interval_ms=500,
    )
    async with asyncio.timeout(60), consumer:
        return [(await consumer.getone()).value for _ in range(count)]


async def test_aiokafka_round_trip_with_every_compression(kafka: LocalKafka) -> None:
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    await create_topic(kafka.bootstrap_servers, "compressed")
    for codec in codecs:
        await produce(kafka.bootstrap_servers, "compressed", codec.encode() * 100, codec)
    received = await consume(kafka.bootstrap_servers, "compressed", len(codecs), group="readers")
    assert received == [codec.encode() * 100 for codec in codecs]


async def test_faststream_round_trip(kafka: LocalKafka) -> None:
    await create_topic(kafka.bootstrap_servers, "greetings")
    broker = KafkaBroker(kafka.bootstrap_servers, allow_auto_create_topics=False)
    received: asyncio.Queue[str] = asyncio.Queue()

    @broker.subscriber("greetings", group_id="greeters", auto_offset_reset="earliest", ack_policy=AckPolicy.ACK)
    async def greet(greeting: str) -> None:
        await received.put(greeting)

    async with asyncio.timeout(60), broker:
        await broker.start()
        await broker.publish("hello", "greetings")
        assert await received.get() == "hello"


def test_listens_only_on_loopback(kafka: LocalKafka) -> None:
    sockets = psutil.Process(kafka.pid()).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_another_number_of_brokers_is_refused(kafka: LocalKafka) -> None:
    kafka.stop()
    with pytest.raises(LaunchError, match="holds a Kafka with brokers=1"):
        LocalKafka(kafka.folder, brokers=3).start()


def test_a_failed_start_gives_the_cause(tmp_path: Path) -> None:
    with pytest.raises(LaunchError, match=r"(?s)Kafka failed with code 1.*Invalid value many.*num\.io\.threads"):
        LocalKafka(tmp_path, properties={"num.io.threads": "many"}).start()


async def test_restart_right_after_kill_9_of_the_owner_keeps_data_and_addresses(
    shared_kafka: LocalKafka, tmp_path: Path
) -> None:
    shared_kafka.stop()
    kafka_folder, postgres_folder = shared_kafka.folder, tmp_path / "postgres"
    with Child([sys.executable, "-c", OWNER, kafka_folder, postgres_folder], log=tmp_path / "owner.log") as owner:
        owner.wait_until(lambda: "serving" in owner.log_tail())
        servers, url = owner.log_tail().split()[-2:]
        await create_topic(servers, "kept")
        await produce(servers, "kept", b"before the kill")
        connection = await asyncpg.connect(url)
        await connection.execute("CREATE TABLE kept AS SELECT 42 AS answer")
        old_processes = psutil.Process(owner.pid).children(recursive=True)
        os.kill(owner.pid, signal.SIGKILL)

        with LocalKafka(kafka_folder) as kafka, LocalPostgres(postgres_folder) as postgres:
            assert (kafka.bootstrap_servers, postgres.url) == (servers, url)
            assert await consume(servers, "kept", 1) == [b"before the kill"]
            connection.terminate()
            connection = await asyncpg.connect(url)
            assert await connection.fetchval("SELECT answer FROM kept") == 42
            await connection.close()
            survivors = [each for each in old_processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
            assert survivors == []
