"""Which Airflow wrote a source, and whether its pending tries already have their numbers."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from importlib.resources import files
from typing import Final

from attemptlog.base.errors import BadInput

# "Allocate pending task attempt numbers", migration 0138.
_CONVERSION: Final = "a61f0c9d2b47"
_CONVERTED_SERIES: Final = (3, 4)
_LINES: Final = [
    line.split() for line in files(__package__).joinpath("revisions.txt").read_text().splitlines() if line[0] != "#"
]
_SERIES: Final = {revision: series for series, *revisions in _LINES for revision in revisions}
_ORDER: Final = list(_SERIES)
_UPGRADE: Final = "whose task instances have no UUIDs; migrate a copy to Airflow 3 with `airflow db migrate`"


@dataclass(frozen=True)
class Release:
    series: str
    revision: str | None
    converted: bool

    def __str__(self) -> str:
        return f"Airflow {self.series}" + (f" (revision {self.revision})" if self.revision else "")


def identify(revisions: Collection[str], claimed: str | None, columns: Collection[str]) -> Release:
    """From the rows of `alembic_version`, or else the version that the user gave. `columns` are task_instance's."""
    series = None if claimed is None else _series_of(claimed)
    revision = next(iter(revisions)) if len(revisions) == 1 else None
    if revision in _SERIES:
        release = Release(_SERIES[revision], revision, _ORDER.index(revision) >= _ORDER.index(_CONVERSION))
        if series not in (None, release.series) and not release.series.startswith("2."):
            raise BadInput(f"--airflow-version says {series}, but the source is from {release}")
    elif series is not None:
        release = Release(series, None, tuple(map(int, series.split("."))) >= _CONVERTED_SERIES)
        if release.converted and "working_set" not in columns:
            raise BadInput(f"task_instance has no column working_set, so it is not from {release}")
    elif "id" not in columns and ("job_id" in columns or "execution_date" in columns):
        raise BadInput(f"the source is from Airflow 2 or earlier, {_UPGRADE}")
    else:
        found = f"holds {', '.join(sorted(revisions)):.80}, which is no known revision" if revisions else "is absent"
        raise BadInput(
            f"alembic_version {found}. Pending tries are numbered differently from Airflow 3.4 on, "
            "so say which release wrote the source, such as --airflow-version 3.3"
        )
    if release.series.startswith(("1.", "2.")):
        later = " or 2.11" if release.revision == "5f2621c13b39" else ""
        raise BadInput(f"the source is from Airflow {release.series}{later}, {_UPGRADE}")
    if "working_set" in columns and not release.converted:
        raise BadInput(f"task_instance has the column working_set of Airflow 3.4, so it is not from {release}")
    return release


def _series_of(version: str) -> str:
    match = re.fullmatch(r"v?([1-9]\.[0-9]{1,3})(\.[0-9].*)?", version.strip())
    if match is None:
        raise BadInput(f"--airflow-version: expected a version such as 3.3 or 3.3.2, not {version!r:.40}")
    return match[1]
