"""A pytest plugin that gives tests a real attemptlog, embedded or on a real Kafka and a real PostgreSQL.

pytest loads it by itself once attemptlog is installed. Nothing starts until a test asks for a fixture.
"""

from collections.abc import Iterator

import pytest

from attemptlog.testing.servers import kafka_server, postgres_server
from attemptlog.testing.stack import Stack

__all__ = ["Stack", "attemptlog_embedded", "attemptlog_kafka", "attemptlog_postgres", "attemptlog_stack"]


@pytest.fixture
def attemptlog_embedded(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Stack]:
    """Every service, on SQLite files and with no servers. Each test has its own, and so its own tasks and clock."""
    from attemptlog.testing.in_process import serving_in_process

    with Stack(tmp_path_factory.mktemp("attemptlog"), partitions=2) as stack, serving_in_process(stack.settings):
        yield stack


@pytest.fixture(scope="session")
def attemptlog_kafka() -> Iterator[str]:
    """The bootstrap servers of a Kafka broker."""
    with kafka_server() as bootstrap_servers:
        yield bootstrap_servers


@pytest.fixture(scope="session")
def attemptlog_postgres() -> Iterator[str]:
    """The URL of a PostgreSQL database."""
    with postgres_server() as url:
        yield url


@pytest.fixture(scope="session")
def attemptlog_stack(
    attemptlog_kafka: str, attemptlog_postgres: str, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Stack]:
    """Every service, with topics and a schema of its own. Tests share it, so each should use its own run id."""
    with Stack(tmp_path_factory.mktemp("attemptlog"), attemptlog_kafka, attemptlog_postgres) as stack:
        stack.serve()
        yield stack
