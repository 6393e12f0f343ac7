"""Real Kafka and PostgreSQL for a benchmark, and attemptlog's stacks on them."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Self

from attemptlog.base.clock import clock_file
from attemptlog.launcher import LocalKafka, LocalPostgres
from attemptlog.testing.stack import Stack

# Every side gets the same server. Durability settings stay at their defaults.
POSTGRES_SETTINGS = {"max_connections": "200", "shared_buffers": "1GB", "max_wal_size": "4GB"}


class _StackOnRealTime(Stack):
    """A clock that tests can move costs a file read for each batch, which no real deployment pays."""

    def __enter__(self) -> Self:
        super().__enter__()
        clock_file(self.folder).unlink()
        return self


class Servers:
    """Each server starts when it is first asked for, unless ATTEMPTLOG_TEST_KAFKA or _POSTGRES names one."""

    def __init__(self, folder: Path, resources: ExitStack, full_jit: bool = False) -> None:
        self.folder = folder
        self._resources = resources
        self._full_jit = full_jit
        self.kafka: LocalKafka | None = None
        self.postgres: LocalPostgres | None = None

    @cached_property
    def bootstrap_servers(self) -> str:
        if given := os.environ.get("ATTEMPTLOG_TEST_KAFKA"):
            return given
        self.kafka = self._resources.enter_context(LocalKafka(self.folder / "kafka", full_jit=self._full_jit))
        return self.kafka.bootstrap_servers

    @cached_property
    def database_url(self) -> str:
        if given := os.environ.get("ATTEMPTLOG_TEST_POSTGRES"):
            return given
        postgres = LocalPostgres(self.folder / "postgres", settings=POSTGRES_SETTINGS)
        self.postgres = self._resources.enter_context(postgres)
        return self.postgres.url

    def stack(self, **settings: object) -> Stack:
        """A stack with topics and a schema of its own. Enter it, and then `serve` what you need."""
        folder = self.folder / f"stack-{secrets.token_hex(4)}"
        return _StackOnRealTime(folder, self.bootstrap_servers, self.database_url, **settings)

    def pids(self) -> dict[str, int]:
        """Of the servers that were started here."""
        started = {"kafka": self.kafka, "postgres": self.postgres}
        return {name: server.pid() for name, server in started.items() if server is not None}


@contextmanager
def real_servers(full_jit: bool = False) -> Iterator[Servers]:
    """Java's optimising compiler makes a faster broker, but takes much of two cores for its first minutes."""
    # aiokafka warns of each retry while a new topic finds its leader.
    logging.getLogger("aiokafka").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="attemptlog-benchmark-") as folder, ExitStack() as resources:
        yield Servers(Path(folder), resources, full_jit)
