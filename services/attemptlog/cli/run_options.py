"""The flags that `run`, `submit` and `worker` share, and the `run` that they describe."""

import math
from typing import Annotated, Any

import typer

from attemptlog.base.errors import BadInput

_COMMAND = "Command"
ARGV = typer.Argument(metavar="-- ARGV", help="The command and its arguments.", show_default=False)
Fence = Annotated[
    bool,
    typer.Option(
        help="Stop the task before its heartbeat timeout if the service cannot be reached.", rich_help_panel=_COMMAND
    ),
]
Cwd = Annotated[str | None, typer.Option(metavar="FOLDER", help="Where to run it.", rich_help_panel=_COMMAND)]
Env = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="A variable for it. May be repeated.", rich_help_panel=_COMMAND),
]
FinalExitCodes = Annotated[
    list[int] | None,
    typer.Option(
        "--final-exit-code",
        min=1,
        max=255,
        metavar="N",
        help="An exit status that is not retried. May be repeated.",
        rich_help_panel=_COMMAND,
    ),
]


def _finite(seconds: float | None) -> float | None:
    if seconds is not None and not math.isfinite(seconds):
        raise typer.BadParameter("it must be a number of seconds")
    return seconds


Grace = Annotated[float, typer.Option(min=0, callback=_finite, help="Seconds between SIGTERM and SIGKILL.")]
HeartbeatInterval = Annotated[
    float | None,
    typer.Option(
        min=0.02, callback=_finite, help="Seconds between heartbeats. Default: 35, or 5 while no news of stops comes."
    ),
]
Secrets = Annotated[
    list[str] | None,
    typer.Option(
        "--secret", metavar="NAME", help="Pass on this variable, and mask its value in logs. May be repeated."
    ),
]


def run_settings(
    fence: bool, cwd: str | None, env: list[str] | None, final_exit_codes: list[int] | None
) -> dict[str, Any]:
    """Only what was given, so that a worker of an earlier release can still take a plain command."""
    if nameless := [text for text in env or () if "=" not in text]:
        raise BadInput(f"--env {nameless[0]!r}: expected NAME=VALUE; a worker's own variable needs no flag")
    given = {
        "fence": None if fence else False,
        "cwd": cwd,
        "env": dict(text.split("=", 1) for text in env or ()) or None,
        "final_exit_codes": sorted(set(final_exit_codes or ())) or None,
    }
    return {name: value for name, value in given.items() if value is not None}
