"""Removing what a test stack created on servers that outlive it."""

from contextlib import suppress

from sqlalchemy.schema import DropSchema

from attemptlog.base.errors import AttemptlogError
from attemptlog.base.settings import Settings
from attemptlog.log.interface import OPTIONAL_STREAMS, STREAMS
from attemptlog.log.kafka.connection import admin_client, topic_name
from attemptlog.tables.database import database_errors, open_database


async def remove_topics_and_schema(settings: Settings) -> None:
    """Only names that a stack made up are removed. A server that a test has stopped is left as it is."""
    if settings.kafka_bootstrap_servers and settings.prefix.startswith("test_"):
        with suppress(AttemptlogError):
            async with admin_client(settings, "the removal of topics") as admin:
                streams = (*STREAMS, *OPTIONAL_STREAMS, "layout")
                await admin.delete_topics([topic_name(settings, stream) for stream in streams])
    if settings.database_url is not None and settings.database_schema.startswith("test_"):
        with suppress(AttemptlogError), database_errors():
            async with open_database(settings) as engine, engine.begin() as connection:
                if engine.dialect.name == "postgresql":
                    await connection.execute(DropSchema(settings.database_schema, cascade=True, if_exists=True))
