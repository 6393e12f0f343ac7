"""The commands that run tasks as processes: run, submit and worker."""

import asyncio
import math
import os
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from attemptlog.base.errors import AttemptlogError, BadInput
from attemptlog.base.settings import Settings
from attemptlog.cli import options
from attemptlog.cli.app import command
from attemptlog.cli.output import Format, Output, note, print_decisions, printable
from attemptlog_events.vocabulary import FINISHED

if TYPE_CHECKING:
    from attemptlog.worker.host import Host


def _finite(seconds: float) -> float:
    if not math.isfinite(seconds):
        raise typer.BadParameter("it must be a number of seconds")
    return seconds


Retries = Annotated[int, typer.Option(min=0, help="How often to try again after a failure.")]
RetryDelay = Annotated[float, typer.Option(min=0, callback=_finite, help="Seconds before a retry.")]
HeartbeatTimeout = Annotated[
    float, typer.Option(min=1, callback=_finite, help="Seconds of silence after which an attempt is presumed dead.")
]
Fence = Annotated[bool, typer.Option(help="Stop the task before that timeout if the service cannot be reached.")]
Grace = Annotated[float, typer.Option(min=0, callback=_finite, help="Seconds between SIGTERM and SIGKILL.")]
HeartbeatInterval = Annotated[
    float, typer.Option(min=0.02, callback=_finite, help="Seconds between heartbeats. A clear is noticed by the next.")
]
_ARGV = typer.Argument(metavar="-- ARGV", help="The command and its arguments.", show_default=False)


@command("run")
async def run_task(
    settings: Settings,
    task: options.TaskPath,
    argv: Annotated[list[str], _ARGV],
    map_index: options.MapIndex = None,
    retries: Retries = 0,
    retry_delay: RetryDelay = 300,
    heartbeat_timeout: HeartbeatTimeout = 300,
    fence: Fence = True,
    grace: Grace = 10,
    heartbeat_interval: HeartbeatInterval = 5,
) -> None:
    """Register a task, and supervise its attempts here until it finishes."""
    from attemptlog.client.runs import Run
    from attemptlog.worker.foreground import Foreground

    named = options.parse_task(task, map_index)
    if shutil.which(argv[0]) is None:
        raise BadInput(f"cannot run {argv[0]!r}: no such program, or it is not executable")
    policy = {"retries": retries, "retry_delay": retry_delay, "heartbeat_timeout": heartbeat_timeout}
    async with _open_host(settings, grace, heartbeat_interval) as host:
        host.echo = _echo
        foreground = Foreground(host, named, policy, Run(tuple(argv), fence=fence))
        row = await host.shutdown.on_signals(foreground.run(), grace)
    if row is None:
        raise AttemptlogError(f"interrupted; `attemptlog show` has the state of {named}")
    unrun = "" if foreground.attempts_run else "; nothing was run here, and `attemptlog clear` lets it run again"
    _say(f"{named}: {row['state']} at try {row['try_number']}{unrun}")
    raise typer.Exit(0 if row["state"] in ("success", "skipped") else 1)


@command()
async def submit(
    settings: Settings,
    task: options.TaskPath,
    argv: Annotated[list[str] | None, _ARGV] = None,
    map_index: options.MapIndex = None,
    dag_file: Annotated[str | None, typer.Option(help="Instead of ARGV: an Airflow Dag file on the worker.")] = None,
    python: Annotated[str | None, typer.Option(help="With --dag-file: the Python that has the Task SDK.")] = None,
    retries: Retries = 0,
    retry_delay: RetryDelay = 300,
    heartbeat_timeout: HeartbeatTimeout = 300,
    fence: Fence = True,
    output: Output = Format.table,
) -> None:
    """Register a task for a worker to execute. The stream keeps the command for good, so put no secret in it."""
    from attemptlog.client.http import ApiClient

    named = options.parse_task(task, map_index)
    run = _run_of(argv, dag_file, python) | ({} if fence else {"fence": False})
    policy = {"retries": retries, "retry_delay": retry_delay, "heartbeat_timeout": heartbeat_timeout, "run": run}
    async with ApiClient.from_settings(settings) as api:
        decision = await api.send({"type": "register", "task": asdict(named), **policy})
    print_decisions([decision], output)
    if decision.live is not None and decision.live.state in FINISHED:
        _say(f"{named} has already finished; `attemptlog clear` lets it run again")
    raise typer.Exit(0 if decision.accepted else 1)


@command()
async def worker(
    settings: Settings,
    allow: Annotated[
        list[str],
        typer.Option(
            metavar="PATTERN",
            help="What may be executed: a program, as '/jobs/*', or a command, as 'python /jobs/*'. May be repeated.",
        ),
    ],
    concurrency: Annotated[int, typer.Option(min=1, help="How many attempts to run at once.")] = 4,
    grace: Grace = 10,
    heartbeat_interval: HeartbeatInterval = 5,
) -> None:
    """Claim submitted tasks and execute them, until stopped."""
    from attemptlog.client.runs import Allowed
    from attemptlog.worker.service import Worker

    allowed = Allowed(allow)
    async with _open_host(settings, grace, heartbeat_interval) as host:
        await host.shutdown.on_signals(Worker(host, allowed, concurrency).run(), grace)


def _run_of(argv: list[str] | None, dag_file: str | None, python: str | None) -> dict[str, Any]:
    if argv and argv[0] and dag_file is None and python is None:
        return {"argv": argv}
    if dag_file and python and not argv:
        from attemptlog.client.runs import names_python

        if not names_python(python):
            raise BadInput("--python: workers admit only a program whose file name begins with python or pypy")
        return {"airflow": {"python": python, "dag_file": dag_file}}
    raise BadInput("give either a command after --, or both --dag-file and --python")


@asynccontextmanager
async def _open_host(settings: Settings, grace: float, heartbeat_interval: float) -> AsyncIterator["Host"]:
    from attemptlog.client.http import ApiClient
    from attemptlog.worker.claims import Executor
    from attemptlog.worker.host import Host

    async with ApiClient.from_settings(settings) as api, ApiClient.from_settings(settings) as log_api:
        yield Host(Executor(api), log_api, _say, grace, heartbeat_interval)


def _say(message: str) -> None:
    # A terminal that has gone must not keep the outcome from being reported.
    with suppress(OSError):
        note(printable(message))


async def _echo(data: bytes) -> None:
    """In a thread, so that a slow reader holds up the task and not its heartbeats."""

    def write(rest: bytes) -> None:
        with suppress(OSError):
            while rest:
                rest = rest[os.write(sys.stdout.fileno(), rest) :]

    await asyncio.to_thread(write, data)
