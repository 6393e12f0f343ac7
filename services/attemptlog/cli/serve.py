"""The commands that set up and run services."""

import asyncio
import gc
import os
from enum import StrEnum
from typing import Annotated, Any, cast
from uuid import UUID

import typer

from attemptlog.base.logging import configure_logging
from attemptlog.base.loop import run_until_signalled
from attemptlog.base.settings import Settings
from attemptlog.cli.app import command
from attemptlog.cli.output import note

Kafka = Annotated[bool, typer.Option("--kafka", help="Start a real Kafka and PostgreSQL, instead of SQLite files.")]


class RoleName(StrEnum):
    writer = "writer"
    projector = "projector"
    api = "api"
    scheduler = "scheduler"
    notifier = "notifier"


async def _until_stopped(has_api: bool) -> None:
    # What the start made lives for good, and a collection that walked it would hold up requests.
    gc.freeze()
    if has_api:
        # Queries leave cycles, and to free as many at once as our other programs do takes 100 ms.
        gc.set_threshold(10_000)
    await asyncio.Future()


@command()
def dev(
    settings: Settings,
    kafka: Kafka = False,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 8080. 0 picks a free one.")] = None,
) -> None:
    """Run everything on loopback until stopped, keeping its data."""
    from attemptlog.runtime.local import local_servers, local_stack

    async def serve_locally(local: Settings) -> None:
        async with local_stack(local, settings.port if port is None else port) as client:
            note(f"attemptlog is ready at {client.url}, with its data in {client.data}. Ctrl-C stops it.")
            if client.token is not None:
                note(f"Open {client.url}/#token={client.token.get_secret_value()}")
            await _until_stopped(has_api=True)

    with local_servers(settings, kafka=kafka, progress=note) as local:
        run_until_signalled(serve_locally(local))


@command()
def serve(
    settings: Settings,
    roles: Annotated[list[RoleName], typer.Argument(help="One service, or several to share a process.")],
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1")] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The API's port (default 8080). Others serve probes only if given one."),
    ] = None,
) -> None:
    """Run a service of a deployment until it gets SIGTERM."""
    import structlog

    from attemptlog.runtime.http import listen
    from attemptlog.runtime.services import running

    async def serve_roles() -> None:
        listens = port is not None or RoleName.api in roles or "ATTEMPTLOG_PORT" in os.environ
        listener = listen(host or settings.host, settings.port if port is None else port) if listens else None
        async with running(settings, cast(Any, [role.value for role in roles]), listener):
            structlog.get_logger().info("started", roles=roles, address=listener and listener.getsockname()[:2])
            await _until_stopped(has_api=RoleName.api in roles)

    configure_logging(settings, service=True)
    run_until_signalled(serve_roles())


@command()
async def init(
    settings: Settings,
    partitions: Annotated[int | None, typer.Option(min=1, max=1024, help="Fixed for good. Default: 12")] = None,
    replication: Annotated[int | None, typer.Option(min=1, help="Default: 3, or fewer on a smaller cluster.")] = None,
    stream_id: Annotated[
        UUID | None, typer.Option(help="The stream's id, for when its layout is lost and nothing else names it.")
    ] = None,
) -> None:
    """Create the topics and migrate the tables. Running it again is safe."""
    from attemptlog.runtime.services import initialise

    given = {"partitions": partitions, "replication": replication}
    settings = settings.model_copy(update={name: value for name, value in given.items() if value is not None})
    for remark in await initialise(settings, None if stream_id is None else stream_id.hex):
        note(remark)
    where = "Kafka" if settings.kafka_bootstrap_servers else settings.embedded_log
    note(f"the log ({where}) and the tables are ready")
