"""The log and its two adapters."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from attemptlog.base.clock import clock_file
from attemptlog.base.settings import Settings
from attemptlog.log.interface import Log
from attemptlog.log.layout import KnownStreamId


@asynccontextmanager
async def open_log(settings: Settings, *, verify: bool = False) -> AsyncIterator[Log]:
    """Kafka if the settings name it, else the embedded file. Services `verify` the topics' configuration."""
    if settings.kafka_bootstrap_servers:
        from attemptlog.log.kafka.adapter import KafkaLog

        async with KafkaLog.open(settings, verify=verify) as kafka:
            yield _with_test_clock(kafka, settings)
    else:
        from attemptlog.log.sqlite import SqliteLog

        async with SqliteLog.open(settings.embedded_log) as embedded:
            yield _with_test_clock(embedded, settings)


def _with_test_clock(log: Log, settings: Settings) -> Log:
    if not clock_file(settings.data).exists():
        return log
    from attemptlog.log.moved import MovedLog

    return MovedLog(log, clock_file(settings.data))


async def _unknown() -> None:
    return None


async def create_log(settings: Settings, known_stream_id: KnownStreamId = _unknown) -> list[str]:
    """Creates whatever is absent, and returns what the operator should hear of. Running it again changes nothing."""
    if settings.kafka_bootstrap_servers:
        from attemptlog.log.kafka.creation import create_topics

        return await create_topics(settings, known_stream_id)
    from attemptlog.log.sqlite import create_file

    create_file(settings.embedded_log, settings.partitions)
    return []
