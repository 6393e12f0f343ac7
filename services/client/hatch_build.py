"""Builds attemptlog-client from the source of the full package, with a stand-in for each part that it leaves out."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_PARTS = {"airflow", "base", "client", "log"}
_STAND_IN = """raise ImportError(
    f"{__name__} is not part of attemptlog-client. It comes with the full package: install `attemptlog` in its place."
)
"""


class SharedSource(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        here = Path(self.root)
        self._staged = Path(tempfile.mkdtemp())
        # A source distribution has its own copy, since it is unpacked away from the repository.
        source = here / "source" if (here / "PKG-INFO").exists() else _stage(here.parents[1], self._staged)
        build_data["force_include"][str(source)] = "source" if self.target_name == "sdist" else ""

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._staged)


def _stage(repository: Path, staged: Path) -> Path:
    package = staged / "attemptlog"
    shutil.copytree(repository / "events/attemptlog_events", staged / "attemptlog_events")
    shutil.copytree(repository / "services/attemptlog", package)
    for part in list(package.iterdir()):
        if part.name not in _PARTS and (part / "__init__.py").exists():
            shutil.rmtree(part)
            part.with_suffix(".py").write_text(_STAND_IN)
    (staged / "attemptlog_projections.py").write_text(_STAND_IN)
    return staged
