"""Installs each peer once, apart from attemptlog's own packages."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from attemptlog.launcher import cache_folder
from attemptlog.launcher.cache import installing_into
from benchmarks.usage import progress

# `./run` names the one that it installed, which is not on the PATH.
UV = os.environ.get("UV", "uv")


class NotInstalled(Exception):
    pass


def python_with(name: str, requirements: Sequence[str], overrides: Sequence[str] = ()) -> Path:
    """The interpreter of a virtual environment that has these requirements."""

    def install(folder: Path) -> None:
        subprocess.run([UV, "venv", "--quiet", "--no-project", "--allow-existing", "-p", "3.11", folder], check=True)
        (folder / "overrides.txt").write_text("\n".join(overrides))
        options = ["--quiet", "--compile-bytecode", *(["--override", "overrides.txt"] if overrides else [])]
        subprocess.run([UV, "pip", "install", "-p", folder, *options, *requirements], check=True, cwd=folder)

    return _installed(name, install) / "bin" / "python"


def conda_programs(name: str, requirement: str) -> Path:
    """The folder with the programs of a conda-forge package."""

    async def install(folder: Path) -> None:
        import rattler

        downloads = cache_folder() / "conda"
        records = await rattler.solve(
            [os.environ.get("ATTEMPTLOG_CONDA_MIRROR") or "conda-forge"],
            [requirement],
            gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, folder, cache_dir=downloads / "packages", show_progress=False)

    return _installed(name, lambda folder: asyncio.run(install(folder))) / "bin"


def clean_environment() -> dict[str, str]:
    """Ours, without anything that would configure a peer or send its telemetry."""
    theirs = ("AIRFLOW", "TEMPORAL", "OTEL_", "PG", "PYTHONPATH")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    return kept | {"DO_NOT_TRACK": "1", "SCARF_ANALYTICS": "false", "TEMPORAL_VERSION_CHECK_DISABLED": "1"}


def _installed(name: str, install: Callable[[Path], None]) -> Path:
    folder = cache_folder() / name
    with installing_into(folder):
        if not (folder / ".complete").exists():
            progress(f"Installing {name} in {folder} (only this once)")
            shutil.rmtree(folder)
            try:
                install(folder)
            except Exception as error:  # rattler's errors share no base class
                raise NotInstalled(f"{name} could not be installed: {error}") from error
            (folder / ".complete").touch()
    return folder
