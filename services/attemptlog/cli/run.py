"""The commands that run tasks as processes: run and worker."""

import asyncio
import math
import os
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from attemptlog.base.errors import AttemptlogError, BadInput
from attemptlog.base.settings import Settings
from attemptlog.cli import options, run_options
from attemptlog.cli.app import command
from attemptlog.cli.output import note, printable
from attemptlog.cli.policy_flags import policy_from, with_policy_flags
from attemptlog_events.policy import DEFAULT_QUEUE

if TYPE_CHECKING:
    from attemptlog.worker.host import Host

TokenFile = Annotated[
    Path | None,
    typer.Option(
        envvar="ATTEMPTLOG_TOKEN_FILE",
        help="A file with the token, which is read again whenever the token is refused.",
        rich_help_panel="Settings",
    ),
]


def _repeatable(flag: str, metavar: str, meaning: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{meaning} May be repeated.")


@command("run")
@with_policy_flags
async def run_task(
    settings: Settings,
    task: options.TaskPath,
    argv: Annotated[list[str], run_options.ARGV],
    map_index: options.MapIndex = None,
    exit_status: Annotated[bool, typer.Option("--exit-status", help="Exit with the last try's own status.")] = False,
    fence: run_options.Fence = True,
    cwd: run_options.Cwd = None,
    env: run_options.Env = None,
    final_exit_codes: run_options.FinalExitCodes = None,
    secrets: run_options.Secrets = None,
    grace: run_options.Grace = 10,
    heartbeat_interval: run_options.HeartbeatInterval = None,
    token_file: TokenFile = None,
    **flags: Any,
) -> None:
    """Register a task, and supervise its attempts here until it finishes."""
    from attemptlog.client.runs import parse_run
    from attemptlog.worker.foreground import Foreground

    named, policy = options.parse_task(task, map_index), policy_from(flags)
    folder = None if cwd is None else _folder_here(cwd)
    if shutil.which(Path(folder, argv[0]) if folder and "/" in argv[0] else argv[0]) is None:
        raise BadInput(f"cannot run {argv[0]!r}: no such program, or it is not executable")
    run = parse_run({"argv": argv} | run_options.run_settings(fence, folder, env, final_exit_codes))
    if replaced := run.env.keys() & set(secrets or ()):
        raise BadInput(f"--env: {min(replaced)} is also a --secret, whose value comes from the environment")
    async with _open_host(settings, token_file, grace, heartbeat_interval, secrets, patience=15) as host:
        host.echo = _echo
        foreground = Foreground(host, named, policy, run)
        row = await host.shutdown.on_signals(foreground.run(), grace)
    if row is None:
        raise AttemptlogError(f"interrupted; `attemptlog show` has the state of {named}")
    unrun = "" if foreground.exit_statuses else "; nothing was run here, and `attemptlog clear` lets it run again"
    _say(f"{named}: {row.state} at try {row.try_number}{unrun}")
    raise typer.Exit(foreground.exit_status(row) if exit_status else min(1, foreground.exit_status(row)))


@command()
async def worker(
    settings: Settings,
    allow: Annotated[
        list[str] | None,
        _repeatable(
            "--allow", "PATTERN", "What may be executed: a program, as '/jobs/*', or a command, as 'python /jobs/*'."
        ),
    ] = None,
    airflow_python: Annotated[
        str | None, typer.Option(metavar="PATH", help="Run what Airflow's executor dispatches, with this Python.")
    ] = None,
    allow_cwd: Annotated[list[str] | None, _repeatable("--allow-cwd", "GLOB", "Folders that a task may name.")] = None,
    allow_env: Annotated[list[str] | None, _repeatable("--allow-env", "GLOB", "Variables that a task may set.")] = None,
    secrets: run_options.Secrets = None,
    queues: Annotated[list[str] | None, _repeatable("--queue", "NAME", "Claim from this queue, not `default`.")] = None,
    concurrency: Annotated[int, typer.Option(min=1, help="How many attempts to run at once.")] = 4,
    drain: Annotated[
        str, typer.Option(metavar="SECONDS", help="How long tasks may go on after a SIGTERM, or `unlimited`.")
    ] = "15",
    grace: run_options.Grace = 10,
    heartbeat_interval: run_options.HeartbeatInterval = None,
    token_file: TokenFile = None,
) -> None:
    """Claim submitted tasks and execute them, until stopped."""
    from attemptlog.client.admission import Allowed
    from attemptlog.worker.service import Worker
    from attemptlog.worker.workloads.forks import fork_server

    if not allow and airflow_python is None:
        raise BadInput("a worker needs --allow for what it may execute, or --airflow-python")
    allowed = Allowed(allow or (), allow_cwd or (), allow_env or (), secrets or (), airflow_python is not None)
    drain_seconds = _drain_seconds(drain)
    async with (
        _open_host(settings, token_file, grace, heartbeat_interval, secrets, patience=0) as host,
        nullcontext() if airflow_python is None else fork_server(airflow_python, _say) as forks,
    ):
        host.shutdown.drain = drain_seconds
        await host.shutdown.on_signals(
            Worker(host, allowed, concurrency, queues or [DEFAULT_QUEUE], forks).run(), grace
        )


def _drain_seconds(text: str) -> float:
    with suppress(ValueError):
        if (seconds := math.inf if text == "unlimited" else float(text)) >= 0:
            return seconds
    raise BadInput(f"--drain: expected a number of seconds or `unlimited`, not {text!r}")


def _folder_here(cwd: str) -> str:
    if not Path(cwd).is_dir():
        raise BadInput(f"--cwd: there is no folder {cwd!r}")
    return os.path.realpath(cwd)


@asynccontextmanager
async def _open_host(
    settings: Settings,
    token_file: Path | None,
    grace: float,
    heartbeat_interval: float | None,
    secrets: list[str] | None,
    patience: float,
) -> AsyncIterator["Host"]:
    from pydantic import SecretStr

    from attemptlog import Client
    from attemptlog.client.http import ApiClient
    from attemptlog.worker.claims import Executor
    from attemptlog.worker.credentials import Rereading, token_in, token_source
    from attemptlog.worker.host import Host

    if unset := [name for name in secrets or () if not os.environ.get(name)]:
        raise BadInput(f"--secret takes the name of a variable that is set, not {unset[0].partition('=')[0]!r}")
    if token_file is not None:
        settings = settings.model_copy(update={"token": SecretStr(token_in(token_file))})
    async with Client.through_api(settings, patience=patience) as client, ApiClient.from_settings(settings, 0) as logs:
        if source := token_source(settings, token_file):
            client.api.http.auth = Rereading(client.api.http.headers, source)
            logs.http.auth = Rereading(logs.http.headers, source, as_outage=True)
        executor = Executor(client, awaits_token=token_file is not None)
        values = {name: os.environ[name] for name in secrets or ()}
        yield Host(executor, logs, _say, grace, heartbeat_interval, secrets=values)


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
