"""Running any set of the services in one process."""

import asyncio
import socket
from collections.abc import AsyncIterator, Collection, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Literal, Protocol, get_args

import structlog
from sqlalchemy.ext.asyncio import AsyncEngine
from starlette.types import ASGIApp

from attemptlog.api.probes import probes_app
from attemptlog.base import metrics
from attemptlog.base.aio import cancel, task_group
from attemptlog.base.errors import Unavailable
from attemptlog.base.settings import Settings
from attemptlog.base.tokens import Tokens
from attemptlog.log import create_log, open_log
from attemptlog.log.gateway import Gateway
from attemptlog.log.interface import Log
from attemptlog.log.revocations import RevocationReader
from attemptlog.notifier.webhooks import configured_webhooks
from attemptlog.runtime.erasing import keep_deleting_logs, keep_erasing
from attemptlog.runtime.gauges import Gauges
from attemptlog.runtime.http import HttpServer
from attemptlog.runtime.log_watch import LogWatch
from attemptlog.runtime.waiting import wait_for_log
from attemptlog.tables.database import open_database, reading, verify_tables
from attemptlog.tables.identity import claim_tables, guard_stream, verify_stream
from attemptlog_projections.identity import stored_stream

Role = Literal["writer", "projector", "api", "scheduler", "notifier"]
ALL_ROLES: tuple[Role, ...] = get_args(Role)

logger = structlog.get_logger()


class Service(Protocol):
    def problem(self) -> str | None:
        """Why the service is not ready, if it is not."""

    async def run(self) -> None:
        """Works until cancelled, or raises what it cannot ride out."""


class Process:
    def __init__(self, stack: AsyncExitStack, group: asyncio.TaskGroup) -> None:
        self.services: dict[str, Service] = {}
        self._stack = stack
        self._group = group

    async def problems(self) -> list[str]:
        return [f"{name}: {problem}" for name, service in self.services.items() if (problem := service.problem())]

    async def ready(self) -> None:
        while await self.problems():
            await asyncio.sleep(0.02)

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        # They stop in the opposite order, so requests in flight still find a writer.
        self._stack.push_async_callback(cancel, [self._group.create_task(work)])

    def start_service(self, name: str, service: Service) -> None:
        self.services[name] = service
        self.start(service.run())


async def initialise(settings: Settings, stream_id: str | None = None) -> list[str]:
    """Returns what the operator should hear of. `stream_id` serves only to restore a lost layout."""

    async def known_stream_id() -> str | None:
        async with reading(engine) as connection:
            return await connection.run_sync(stored_stream) or stream_id

    async with open_database(settings) as engine:
        remarks = await create_log(settings, known_stream_id)
        async with open_log(settings) as log:
            await claim_tables(engine, settings, log)
    return remarks


@asynccontextmanager
async def running(
    settings: Settings, roles: Collection[Role], listener: socket.socket | None
) -> AsyncIterator[Process]:
    """The services run for as long as the block does. If one fails, the block is cancelled and the error raised."""
    async with AsyncExitStack() as stack:
        # A bad setting is reported before any wait for Kafka.
        tokens = Tokens.from_settings(settings) if "api" in roles else None
        webhooks = configured_webhooks(settings) if "notifier" in roles else None
        needs_tables = not set(roles) <= {"writer", "notifier"}
        engine = await stack.enter_async_context(open_database(settings)) if needs_tables else None
        log = gateway = None
        if set(roles) != {"scheduler"}:
            log, gateway = await wait_for_log(lambda: _open_log(stack, settings, "api" in roles), listener)
        if engine is not None:
            await _check_tables(engine, log)
        process = Process(stack, await stack.enter_async_context(task_group()))
        if log is not None:
            _start_consumers(process, settings, roles, log, engine)
            process.start_service("log", LogWatch(log, gateway))
        if log is not None and webhooks is not None:
            from attemptlog.notifier.service import NotifierService

            process.start_service("notifier", NotifierService(log, settings.prefix, webhooks))
        if log is not None and engine is not None:
            stack.enter_context(metrics.also_exporting(Gauges(log, engine, gateway).collect))
        app: ASGIApp
        if log is not None and engine is not None and gateway is not None and tokens is not None:
            from attemptlog.api.app import create_app
            from attemptlog.api.shared.context import ApiContext

            # Before the first request, so that a restart lets no revoked token in.
            revocations = RevocationReader(log, tokens.revoked.add)
            await wait_for_log(revocations.load, listener)
            process.start(revocations.follow())
            process.start(gateway.run())
            process.start(keep_deleting_logs(engine, settings, gateway))
            app = create_app(ApiContext(settings, log, gateway, engine, tokens, process.problems))
        else:
            app = probes_app(process.problems)
        if listener is not None:
            process.start(HttpServer(app, listener).run_until_cancelled())
        if "scheduler" in roles and engine is not None:
            from attemptlog.scheduler.service import SchedulerService

            own_api = listener.getsockname()[:2] if listener is not None and "api" in roles else None
            process.start_service("scheduler", SchedulerService(settings, engine, own_api))
        yield process


async def _open_log(stack: AsyncExitStack, settings: Settings, for_api: bool) -> tuple[Log, Gateway | None]:
    async with AsyncExitStack() as attempt:
        log = await attempt.enter_async_context(open_log(settings, verify=True))
        limits = settings.decision_timeout, settings.max_pending_commands
        gateway = await Gateway.open(log, *limits, outlive_damage=True) if for_api else None
        stack.push_async_exit(attempt.pop_all())
    return log, gateway


async def _check_tables(engine: AsyncEngine, log: Log | None) -> None:
    """Wrong credentials or absent tables stop the start. An outage does not: commands need no database."""
    try:
        if log is not None:
            guard_stream(engine, log)
            await verify_stream(engine, log)
        await verify_tables(engine)
    except Unavailable as error:
        logger.warning("starting without the database; what needs it will wait", error=str(error))


def _start_consumers(
    process: Process, settings: Settings, roles: Collection[Role], log: Log, engine: AsyncEngine | None
) -> None:
    if "writer" in roles:
        from attemptlog.writer.service import WriterService

        process.start_service("writer", writer := WriterService(log, settings))
        process.start(keep_erasing("forgotten tasks from the local state", writer.remove_residue))
    if "projector" in roles and engine is not None:
        from attemptlog.projector.service import ProjectorService

        process.start_service("projector", ProjectorService(log, engine))
