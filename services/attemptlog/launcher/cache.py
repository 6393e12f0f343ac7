"""The per-user folder for downloaded programs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from attemptlog.launcher.errors import LaunchError
from attemptlog.launcher.progress import to_stderr


def cache_folder() -> Path:
    if chosen := os.environ.get("ATTEMPTLOG_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "attemptlog"


@contextmanager
def installing_into(folder: Path) -> Iterator[None]:
    """Let one process at a time fill `folder`."""
    lock = FileLock(folder.with_name(f"{folder.name}.lock"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            to_stderr(f"Waiting for another process that is downloading to {folder}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
    except OSError as error:
        raise LaunchError(f"Cannot write to {folder}: {error}. Set ATTEMPTLOG_CACHE to another folder.") from error
