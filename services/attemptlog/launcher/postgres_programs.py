"""Finds PostgreSQL's programs on the system, or installs conda-forge's build in the cache."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from attemptlog.launcher.conda import install_from_conda_forge

OLDEST_MAJOR = 14
DOWNLOADED_MAJOR = 17
_USUAL_PLACES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)


def find_postgres(major: int | None = None) -> Path:
    """The folder that holds `postgres` and `initdb`. Existing data needs the `major` version that wrote it."""
    for folder in _system_folders():
        found = _major_version(folder)
        if found is not None and (found == major if major else found >= OLDEST_MAJOR):
            return folder
    return install_postgres(major or DOWNLOADED_MAJOR)


def install_postgres(major: int) -> Path:
    return install_from_conda_forge("PostgreSQL", "postgresql", str(major))


def _system_folders() -> Iterator[Path]:
    if on_path := shutil.which("postgres"):
        yield Path(on_path).resolve().parent
    if configured := _output_of("pg_config", "--bindir"):
        yield Path(configured)
    for pattern in _USUAL_PLACES:
        yield from sorted(Path("/").glob(pattern), reverse=True)


def _major_version(folder: Path) -> int | None:
    if not (folder / "initdb").exists():
        return None
    found = re.search(r"\(PostgreSQL\) (\d+)", _output_of(folder / "postgres", "--version"))
    return int(found[1]) if found else None


def _output_of(*argv: str | Path) -> str:
    try:
        return subprocess.run(argv, capture_output=True, text=True, timeout=30, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return ""
