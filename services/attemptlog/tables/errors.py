"""What the database's errors mean to us: an outage to wait out, or a mistake to report at once."""

import re
import sqlite3
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import asyncpg
from sqlalchemy import exc

from attemptlog.base.errors import AttemptlogError, BadInput, Misconfigured, NotAllowed, Unavailable
from attemptlog_projections.postgres import READ_ONLY

DRIVER_ERRORS = (
    exc.DBAPIError,
    exc.TimeoutError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    sqlite3.Error,
    OSError,
)
# SQLSTATE: connection, stale plan, idle too long, rollback, resources, lock not available, shutdown, system.
_PASSING = ("08", "0A", "25P03", "25P04", "40", "53", "55", "57", "58")
# PgBouncer has one SQLSTATE for all that it refuses, so only its words tell a mistake from an outage.
_POOLER = "08P01"
_POOLER_LOGIN = re.compile(r"authentication failed|auth failed|no such user|login rejected|SSL required", re.IGNORECASE)
_POOLER_SETTING = re.compile(r"no such database|unsupported startup parameter|statement pooling", re.IGNORECASE)
_BAD_PARAMETER = re.compile(r"configuration parameter|for parameter|^parameter |command-line argument")
_TLS_CUT = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError)
_MISSING = "a table is missing or altered; run `attemptlog init`, or `rebuild` if it was dropped"


class LockNotGiven(Unavailable):
    """A statement ran out of time or met a deadlock, but the connection is sound."""


class BadDatabaseUrl(BadInput):
    """A class of its own, so that the API does not blame its caller for it."""


@contextmanager
def database_errors() -> Iterator[None]:
    """Raises Unavailable for what may pass, and BadInput, Misconfigured or NotAllowed for what will not."""
    try:
        yield
    except DRIVER_ERRORS as error:
        if (translated := translate(error)) is None:
            raise
        raise translated from error


def translate(error: Exception) -> AttemptlogError | None:
    """None if the statement itself is at fault."""
    cause = getattr(error, "orig", None) or error
    detail = str(cause).partition("\n")[0] or type(cause).__name__
    if isinstance(cause, sqlite3.Error):
        return _of_sqlite(getattr(cause, "sqlite_errorcode", sqlite3.SQLITE_IOERR) & 0xFF, detail)
    if code := getattr(cause, "sqlstate", None):
        return _of_server(code, detail)
    if any(isinstance(it, asyncpg.ClientConfigurationError) for it in (cause, cause.__cause__)):
        return BadDatabaseUrl(f"the database URL is wrong: {detail}")
    if (isinstance(cause, ssl.SSLError) and not isinstance(cause, _TLS_CUT)) or "rejected SSL upgrade" in detail:
        return Misconfigured(f"no TLS connection to the database; check sslmode and sslrootcert in its URL: {detail}")
    return Unavailable(f"the database did not answer: {detail}")


def _of_server(code: str, detail: str) -> AttemptlogError | None:
    if code.startswith("28") or code == "42501" or (code == _POOLER and _POOLER_LOGIN.search(detail)):
        return NotAllowed(f"the database refused us: {detail}")
    if code == "3D000":
        return Misconfigured(f"the database does not exist: {detail}")
    if code == _POOLER and _POOLER_SETTING.search(detail):
        return Misconfigured(f"the database's pooler refused us: {detail}")
    if code in ("42704", "22023", "55P02", "42601") and _BAD_PARAMETER.search(detail):
        return BadDatabaseUrl(f"the database URL has an option that the server refuses: {detail}")
    if code in ("42P01", "42703"):
        return Misconfigured(f"{_MISSING}: {detail}")
    if code in ("XX001", "XX002"):
        return Misconfigured(f"the tables are damaged; run `attemptlog rebuild`: {detail}")
    if code == READ_ONLY:
        return Unavailable(f"the database is read-only, as a standby or a demoted primary is: {detail}")
    if code in ("55P03", "40P01", "57014"):
        return LockNotGiven(f"the database did not answer in time; another transaction may hold a lock: {detail}")
    return Unavailable(f"the database did not answer: {detail}") if code.startswith(_PASSING) else None


def _of_sqlite(code: int, detail: str) -> AttemptlogError | None:
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return Misconfigured(
            f"the tables' SQLite file is damaged ({detail}). Stop the services, move the file away "
            "(tables.db in the data folder, unless ATTEMPTLOG_DATABASE_URL names another), and run `attemptlog rebuild`"
        )
    if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM):
        return Misconfigured(f"cannot use the tables' SQLite file; check its path and its permissions: {detail}")
    if code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT):
        return Misconfigured(f"{_MISSING}: {detail}") if re.search("no such (table|column)|no column", detail) else None
    return Unavailable(f"the database did not answer: {detail}")
