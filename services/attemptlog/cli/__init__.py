"""The command line. Each module registers its commands, and imports what is heavy only when one runs."""

from importlib import import_module

from attemptlog.cli.app import main

__all__ = ["main"]

for _module in (
    "access",
    "audit",
    "decisions",
    "deletion",
    "demo.command",
    "evidence",
    "files",
    "import_airflow",
    "locks",
    "logs",
    "operate",
    "outcomes",
    "read",
    "rebuild",
    "run",
    "serve",
    "status",
    "submit",
    "workers",
):
    import_module(f"{__name__}.{_module}")
