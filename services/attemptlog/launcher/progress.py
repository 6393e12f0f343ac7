"""How the launcher tells a waiting user what it is doing."""

from collections.abc import Callable

from rich.console import Console

Report = Callable[[str], None]


def silent(message: str) -> None:
    """The default for steps that take only seconds."""


def to_stderr(message: str) -> None:
    Console(stderr=True).print(message, markup=False, highlight=False, soft_wrap=True)
