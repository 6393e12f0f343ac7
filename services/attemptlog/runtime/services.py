"""Running any set of the services in one process."""

import asyncio
import socket
from collections.abc import AsyncIterator, Collection, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Literal, Protocol, get_args

from fastapi import FastAPI
from starlette.types import ASGIApp

from attemptlog.api.probes import probe_routes
from attemptlog.database import create_tables, open_database
from attemptlog.log import create_log, open_log
from attemptlog.runtime.http import HttpServer
from attemptlog.settings import Settings
from attemptlog.tasks import cancel, task_group

Role = Literal["writer", "projector", "api", "scheduler"]
ALL_ROLES: tuple[Role, ...] = get_args(Role)


class Service(Protocol):
    def problem(self) -> str | None:
        """Why the service is not ready, if it is not."""

    async def run(self) -> None:
        """Works until cancelled, or raises what it cannot ride out."""


class Process:
    def __init__(self) -> None:
        self.services: dict[Role, Service] = {}

    async def problems(self) -> list[str]:
        return [f"{role}: {problem}" for role, service in self.services.items() if (problem := service.problem())]

    async def ready(self) -> None:
        while await self.problems():
            await asyncio.sleep(0.02)


async def initialise(settings: Settings) -> None:
    async with open_database(settings) as engine:
        await create_log(settings)
        await create_tables(engine, settings)


@asynccontextmanager
async def running(
    settings: Settings, roles: Collection[Role], listener: socket.socket | None
) -> AsyncIterator[Process]:
    """The services run for as long as the block does. If one fails, the block is cancelled and the error raised."""
    process = Process()
    async with AsyncExitStack() as stack:
        log = await stack.enter_async_context(open_log(settings, verify=True))
        if set(roles) != {"writer"}:
            engine = await stack.enter_async_context(open_database(settings))
        group = await stack.enter_async_context(task_group())

        def start(work: Coroutine[Any, Any, None]) -> None:
            # They stop in the opposite order, so requests in flight still find a writer.
            stack.push_async_callback(cancel, [group.create_task(work)])

        def start_service(role: Role, service: Service) -> None:
            process.services[role] = service
            start(service.run())

        if "writer" in roles:
            from attemptlog.writer.service import WriterService

            start_service("writer", WriterService(log, settings))
        if "projector" in roles:
            from attemptlog.projector.service import ProjectorService

            start_service("projector", ProjectorService(log, engine))
        app: ASGIApp
        if "api" in roles:
            from attemptlog.api.app import create_app
            from attemptlog.api.context import ApiContext
            from attemptlog.gateway import Gateway
            from attemptlog.tokens import Tokens

            tokens = Tokens.from_settings(settings)
            gateway = await Gateway.open(log, settings.decision_timeout, settings.max_pending_commands)
            start(gateway.run())
            app = create_app(ApiContext(settings, log, gateway, engine, tokens, process.problems))
        else:
            app = probes = FastAPI(openapi_url=None)
            probes.include_router(probe_routes(process.problems))
        if listener is not None:
            start(HttpServer(app, listener).run_until_cancelled())
        if "scheduler" in roles:
            from attemptlog.scheduler.service import SchedulerService

            own_api = listener.getsockname()[:2] if listener is not None and "api" in roles else None
            start_service("scheduler", SchedulerService(settings, engine, own_api))
        yield process
