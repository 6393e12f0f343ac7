"""Connections to PostgreSQL that work directly, through a pooler in transaction mode, and across a failover."""

import asyncio
import socket
import uuid
from dataclasses import replace
from typing import Any

import asyncpg
from sqlalchemy import event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine
from sqlalchemy.util import await_

from attemptlog_projections.postgres_url import PostgresUrl

READ_ONLY = "25006"
# So that a frozen process keeps no lock for good, and nobody waits for one unseen. The URL may give other values.
_TIMEOUTS = {"idle_in_transaction_session_timeout": "20s", "lock_timeout": "5s"}
_POOL_SECONDS = 5
_NOT_THIS_HOST = (OSError, asyncpg.CannotConnectNowError, asyncpg.TargetServerAttributeNotMatched)
_TCP_OPTIONS = {
    "keepalives_idle": "TCP_KEEPIDLE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
    "tcp_user_timeout": "TCP_USER_TIMEOUT",
}


class _Connection(asyncpg.Connection):  # type: ignore[misc]
    # Sent in one message with BEGIN, so it costs no round trip.
    after_begin = ""

    async def execute(self, query: str, *args: Any, timeout: float | None = None) -> Any:
        return await super().execute(query + self.after_begin * query.startswith("BEGIN"), *args, timeout=timeout)

    def keep_alive(self, numbers: dict[str, int]) -> None:
        """Otherwise a server that vanishes without a word is waited for for hours."""
        link = self._transport.get_extra_info("socket")
        if link.family != socket.AF_UNIX:
            link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, numbers["keepalives"])
            for name, option in _TCP_OPTIONS.items():
                if numbers[name] and hasattr(socket, option):
                    link.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), numbers[name])


async def connect(url: PostgresUrl) -> Any:
    """To the first host that suits. Each has its own time, where the driver would let a silent one use it all."""
    for host in url.hosts[:-1]:
        try:
            return await _connect_to(url, host)
        except _NOT_THIS_HOST:
            continue
    return await _connect_to(url, url.hosts[-1])


async def _connect_to(url: PostgresUrl, host: str) -> _Connection:
    async with asyncio.timeout(url.numbers["connect_timeout"] or None):
        connection: _Connection = await asyncpg.connect(
            url.dsn(host), ssl=url.tls, timeout=None, statement_cache_size=0, connection_class=_Connection
        )
    connection.keep_alive(url.numbers)
    return connection


def postgres_engine(url: PostgresUrl, schema: str) -> AsyncEngine:
    options = {"application_name": "attemptlog"} | url.options
    timeouts = {name: options.pop(name, usual) for name, usual in _TIMEOUTS.items()}
    options.pop("search_path", None)
    url = replace(url, options=options)
    # A pooler refuses these at login, or worse, ignores them.
    settings = [f'search_path = "{schema}"', "jit = off"]
    settings += ["{} = '{}'".format(name, value.replace("'", "''")) for name, value in timeouts.items()]
    engine = create_async_engine("postgresql+asyncpg://", pool_timeout=_POOL_SECONDS, hide_parameters=True)

    @event.listens_for(engine.sync_engine, "do_connect")
    def open_connection(dialect: Any, *_: object) -> Any:
        connection = await_(_open(url, settings))
        pooled = bool(connection.after_begin)
        return dialect.loaded_dbapi.connect(
            async_creator_fn=lambda: asyncio.sleep(0, connection),
            # A pooler's next transaction may run in another session. A statement with no name leaves nothing there.
            prepared_statement_cache_size=0 if pooled else 100,
            prepared_statement_name_func=lambda: "" if pooled else uuid.uuid4().hex,
        )

    @event.listens_for(engine.sync_engine, "handle_error")
    def leave_a_demoted_primary(context: ExceptionContext) -> None:
        if getattr(context.original_exception, "sqlstate", None) == READ_ONLY:
            # The whole pool is dropped, and new connections look for the primary again.
            context.is_disconnect = True

    return engine


async def _open(url: PostgresUrl, settings: list[str]) -> Any:
    connection = await connect(url)
    try:
        # A pooler makes up the process id that it announces.
        if await connection.fetchval("SELECT pg_backend_pid()") == connection.get_server_pid():
            await connection.execute("".join(f"SET {setting};" for setting in settings))
        else:
            connection.after_begin = "".join(f";SET LOCAL {setting}" for setting in settings)
    except BaseException:
        connection.terminate()
        raise
    return connection
