"""From what the user typed to an open source. No message repeats text that could hold a password."""

import os
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from attemptlog.base.errors import BadInput
from attemptlog.tools.airflow_import.csv_source import CsvSource
from attemptlog.tools.airflow_import.database_source import open_postgres, open_sqlite
from attemptlog.tools.airflow_import.source import Source
from attemptlog_projections.postgres_url import PostgresUrl, is_postgres

_EXPECTED = "a postgresql:// or sqlite:/// URL, or a folder of CSV exports"


def open_source(text: str) -> AbstractAsyncContextManager[Source]:
    if "://" in text:
        return _open_url(text.strip())
    if not os.path.exists(text):  # noqa: PTH110, since Path raises for an overlong name and takes "" for "."
        shown = "SOURCE" if not text or "@" in text or "=" in text else text
        raise BadInput(f"{shown} does not exist; expected {_EXPECTED}")
    path = Path(text)
    if path.is_dir():
        return nullcontext(CsvSource(path))
    if path.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx"):
        raise BadInput(f"{path} is one table; name the folder that holds the CSV exports")
    return open_sqlite(path)


def _open_url(text: str) -> AbstractAsyncContextManager[Source]:
    if is_postgres(text):
        try:
            return open_postgres(PostgresUrl.parse(text))
        except ValueError as error:
            raise BadInput(f"SOURCE: {error}") from None
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise BadInput(f"SOURCE is not a valid URL; expected {_EXPECTED}") from None
    backend = url.get_backend_name()
    if backend == "sqlite":
        return open_sqlite(Path(url.database or ""))
    raise BadInput(f"{backend} databases are not read directly; expected {_EXPECTED}")
