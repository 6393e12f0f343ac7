"""The command line. Each module registers its commands, and imports what is heavy only when one runs."""

from attemptlog.cli import audit, demo, files, import_airflow, logs, operate, read, rebuild, run, serve  # noqa: F401
from attemptlog.cli.app import main

__all__ = ["main"]
