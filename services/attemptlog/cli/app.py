"""The Typer application, the flags that every command shares, and exit statuses."""

import errno
import functools
import inspect
import io
import os
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from attemptlog.base import clock
from attemptlog.base.errors import AttemptlogError
from attemptlog.base.logging import configure_logging
from attemptlog.base.loop import run
from attemptlog.base.settings import Settings
from attemptlog.cli.output import note
from attemptlog_events.chain import ChainBroken
from attemptlog_events.decoding import InvalidCommand

F = TypeVar("F", bound=Callable[..., Any])


def _with_bare_switches(parameters: list[Any]) -> list[Any]:
    """Typer's help shows a switch as `<bool>`, as though it took a value."""
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_switches(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_switches(super().get_params(ctx))


app = typer.Typer(cls=_Group, no_args_is_help=True, pretty_exceptions_enable=False)

_SETTING_FLAGS = {
    "data": (Path, "The data folder, with its `env` file. Default: .attemptlog"),
    "url": (str, "The API's address."),
    "token": (str, "A token for the API. ATTEMPTLOG_TOKEN keeps it out of the process list."),
    "database_url": (str, "The tables' database."),
    "database_schema": (str, "The tables' schema in PostgreSQL."),
    "kafka_bootstrap_servers": (str, "Kafka's addresses, comma-separated."),
    "prefix": (str, "The prefix of topics and groups."),
}
_SETTING_PARAMETERS = [
    inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[
            kind | None, typer.Option(f"--{name.replace('_', '-')}", help=text, rich_help_panel="Settings")
        ],
    )
    for name, (kind, text) in _SETTING_FLAGS.items()
]
# Settings given before the command's name.
_leading_flags: dict[str, Any] = {}


def command(name: str | None = None, **options: Any) -> Callable[[F], F]:
    """Registers a command. A `settings` parameter becomes the shared flags, and a coroutine gets an event loop."""

    def register(function: F) -> F:
        signature = inspect.signature(function)
        own = [parameter for parameter in signature.parameters.values() if parameter.name != "settings"]
        takes_settings = len(own) < len(signature.parameters)

        @functools.wraps(function)
        def invoke(**arguments: Any) -> None:
            if takes_settings:
                flags = {flag: arguments.pop(flag) or _leading_flags.get(flag) for flag in _SETTING_FLAGS}
                arguments["settings"] = Settings.load(**flags)
                configure_logging(arguments["settings"], service=False)
                clock.follow(arguments["settings"].data)
            result = function(**arguments)
            if inspect.iscoroutine(result):
                run(result)

        parameters = own + (_SETTING_PARAMETERS if takes_settings else [])
        app.command(name, cls=_Command, **options)(_with_parameters(invoke, parameters))
        return function

    return register


def _with_parameters(function: Any, parameters: list[inspect.Parameter]) -> Any:
    """Typer builds a command from the signature."""
    function.__signature__ = inspect.Signature(parameters)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return function


def _print_version(asked: bool) -> None:
    if asked:
        print(f"attemptlog {version('attemptlog')}")
        raise typer.Exit


def _root(show_version: bool, **flags: Any) -> None:
    """attemptlog owns the identity and lifecycle of task attempts.

    Exit status: 0 done; 1 rejected, failed or not verified; 2 bad usage or input; 3 a service could not be reached.
    """
    _leading_flags.update(flags)


_VERSION_PARAMETER = inspect.Parameter(
    "show_version",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")],
)
app.callback()(_with_parameters(_root, [_VERSION_PARAMETER, *_SETTING_PARAMETERS]))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="attemptlog")
        finally:
            sys.stdout.flush()
    except (AttemptlogError, ChainBroken, InvalidCommand) as error:
        note(f"attemptlog: {error}")
        sys.exit(2 if isinstance(error, InvalidCommand) else getattr(error, "exit_status", 1))
    except BrokenPipeError:
        # The reader has gone, as with `| head`.
        _exit_without_output(1)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        note(f"attemptlog: cannot write {error.filename or 'the output or a working file'}: {error.strerror}")
        _exit_without_output(2)


def _exit_without_output(status: int) -> None:
    """Python would complain again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
