"""Finds PostgreSQL's programs on the system, or installs conda-forge's build in the cache."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from attemptlog.launcher.cache import cache_folder, installing_into
from attemptlog.launcher.errors import LaunchError
from attemptlog.launcher.progress import to_stderr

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
    prefix = cache_folder() / f"postgresql-{major}"
    # Conda packages have their prefix written into them, so we cannot install elsewhere and rename.
    complete = prefix / ".complete"
    if not complete.exists():
        with installing_into(prefix):
            if not complete.exists():
                shutil.rmtree(prefix)
                to_stderr(f"Downloading PostgreSQL {major} from conda-forge (only this once)")
                try:
                    # In a thread, because the caller's may be running an event loop.
                    with ThreadPoolExecutor(1) as pool:
                        pool.submit(asyncio.run, _install(major, prefix)).result()
                except Exception as error:  # rattler's errors share no base class
                    raise LaunchError(
                        f"PostgreSQL {major} is not installed, and getting it from conda-forge failed: {error}. "
                        "Install it with the system's package manager, or set ATTEMPTLOG_CONDA_MIRROR."
                    ) from error
                complete.touch()
    return prefix / "bin"


async def _install(major: int, prefix: Path) -> None:
    import rattler

    downloads = cache_folder() / "conda"
    records = await rattler.solve(
        [os.environ.get("ATTEMPTLOG_CONDA_MIRROR") or "conda-forge"],
        [f"postgresql {major}.*"],
        gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    to_stderr(f"  {len(records)} packages, {sum(record.size or 0 for record in records) / 1e6:.0f} MB")
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty())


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
