"""Installs conda-forge's builds of programs in the cache."""

import asyncio
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from attemptlog.launcher.cache import cache_folder, installing_into
from attemptlog.launcher.errors import LaunchError
from attemptlog.launcher.progress import to_stderr


def install_from_conda_forge(title: str, package: str, version: str) -> Path:
    """The folder with the programs of the package's latest release whose number begins with `version`."""
    prefix = cache_folder() / f"{package}-{version}"
    # Conda packages have their prefix written into them, so we cannot install elsewhere and rename.
    complete = prefix / ".complete"
    if not complete.exists():
        with installing_into(prefix):
            if not complete.exists():
                shutil.rmtree(prefix)
                to_stderr(f"Downloading {title} {version} from conda-forge (only this once)")
                try:
                    # In a thread, because the caller's may be running an event loop.
                    with ThreadPoolExecutor(1) as pool:
                        pool.submit(asyncio.run, _install(f"{package} {version}.*", prefix)).result()
                except Exception as error:  # rattler's errors share no base class
                    raise LaunchError(
                        f"{title} {version} is not installed, and getting it from conda-forge failed: {error}. "
                        "Install it with the system's package manager, or set ATTEMPTLOG_CONDA_MIRROR."
                    ) from error
                complete.touch()
    return prefix / "bin"


async def _install(requirement: str, prefix: Path) -> None:
    import rattler

    downloads = cache_folder() / "conda"
    records = await rattler.solve(
        [os.environ.get("ATTEMPTLOG_CONDA_MIRROR") or "conda-forge"],
        [requirement],
        gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    to_stderr(f"  {len(records)} packages, {sum(record.size or 0 for record in records) / 1e6:.0f} MB")
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty())
