"""A real Kafka and a real PostgreSQL for tests: from the environment, else containers, else child processes."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from attemptlog.launcher import LocalKafka, LocalPostgres
from attemptlog.launcher.kafka_config import CLIENT_FACING_PROPERTIES, replication_properties
from attemptlog.launcher.kafka_jars import KAFKA_VERSION

KAFKA_IMAGE = f"apache/kafka:{KAFKA_VERSION}"
POSTGRES_IMAGE = "postgres:17"
_POSTGRES_SETTINGS = {"max_connections": "400"}
_ADDRESS_FILE = "/tmp/advertised-listeners"
_START_ONCE_ADDRESSED = (
    f"until [ -s {_ADDRESS_FILE} ]; do sleep 0.1; done;"
    f" KAFKA_ADVERTISED_LISTENERS=$(cat {_ADDRESS_FILE}) exec /etc/kafka/docker/run"
)


@contextmanager
def kafka_server() -> Iterator[str]:
    """Yields the bootstrap servers of a broker that does not create topics by itself."""
    if given := os.environ.get("ATTEMPTLOG_TEST_KAFKA"):
        yield given
    elif docker_answers():
        with _kafka_container() as bootstrap_servers:
            yield bootstrap_servers
    else:
        with tempfile.TemporaryDirectory(prefix="attemptlog-kafka-") as folder, LocalKafka(Path(folder)) as kafka:
            yield kafka.bootstrap_servers


@contextmanager
def postgres_server() -> Iterator[str]:
    """Yields a `postgresql://` URL whose user can create databases."""
    if given := os.environ.get("ATTEMPTLOG_TEST_POSTGRES"):
        yield given
    elif docker_answers():
        with _postgres_container() as url:
            yield url
    else:
        with (
            tempfile.TemporaryDirectory(prefix="attemptlog-postgres-") as folder,
            LocalPostgres(Path(folder), settings=_POSTGRES_SETTINGS) as postgres,
        ):
            yield postgres.url


def docker_answers() -> bool:
    try:
        from docker.errors import DockerException
        from testcontainers.core.docker_client import DockerClient
    except ImportError:
        return False
    try:
        return bool(DockerClient(timeout=3).client.ping())
    except (DockerException, OSError):
        return False


@contextmanager
def _kafka_container() -> Iterator[str]:
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    container = DockerContainer(KAFKA_IMAGE)
    properties = {
        "node.id": "1",
        "process.roles": "broker,controller",
        "listeners": "CLIENTS://:9092,CONTROLLER://localhost:9093,BROKERS://localhost:9094",
        "listener.security.protocol.map": "CLIENTS:PLAINTEXT,CONTROLLER:PLAINTEXT,BROKERS:PLAINTEXT",
        "inter.broker.listener.name": "BROKERS",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": "1@localhost:9093",
        "log.dirs": "/tmp/kafka-data",
        **CLIENT_FACING_PROPERTIES,
        **replication_properties(brokers=1),
    }
    for name, value in properties.items():
        container.with_env(f"KAFKA_{name.upper().replace('.', '_')}", value)
    with container.with_exposed_ports(9092).with_command(["sh", "-c", _START_ONCE_ADDRESSED]):
        # Known only now: it depends on the port that Docker chose, and on whether we run in a container ourselves.
        address = f"{container.get_container_host_ip()}:{container.get_exposed_port(9092)}"
        container.exec(["sh", "-c", f'echo "CLIENTS://$0,BROKERS://localhost:9094" > {_ADDRESS_FILE}', address])
        LogMessageWaitStrategy("Kafka Server started").wait_until_ready(container)
        yield address


@contextmanager
def _postgres_container() -> Iterator[str]:
    from testcontainers.community.postgres import PostgresContainer

    container = PostgresContainer(
        POSTGRES_IMAGE, username="attemptlog", password=secrets.token_hex(16), dbname="attemptlog", driver=None
    )
    with container.with_command(["postgres", *(f"--{name}={value}" for name, value in _POSTGRES_SETTINGS.items())]):
        yield container.get_connection_url()
