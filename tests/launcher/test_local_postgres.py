import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import asyncpg
import pytest

from attemptlog.launcher import LaunchError, LocalPostgres


@pytest.fixture(scope="module")
def created(tmp_path_factory: pytest.TempPathFactory) -> Path:
    private = tmp_path_factory.mktemp("private")
    private.chmod(0o700)
    with LocalPostgres(private / "données, with spaces") as postgres:
        return postgres.folder


@pytest.fixture
def postgres(created: Path) -> Iterator[LocalPostgres]:
    with LocalPostgres(created, settings={"max_connections": "37"}) as server:
        yield server


async def query(url: str, statement: str) -> Any:
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(statement)
    finally:
        await connection.close()


async def test_serves_utf8_on_loopback_with_our_settings(postgres: LocalPostgres) -> None:
    assert await query(postgres.url, "SHOW server_encoding") == "UTF8"
    assert await query(postgres.url, "SHOW listen_addresses") == "127.0.0.1"
    assert await query(postgres.url, "SHOW max_connections") == "37"
    assert postgres.folder.parent.stat().st_mode & 0o777 == 0o700


async def test_needs_the_password(postgres: LocalPostgres) -> None:
    with pytest.raises(asyncpg.InvalidPasswordError):
        await query(postgres.url.replace("@", "x@"), "SELECT 1")


async def test_keeps_its_address_and_rows_through_kill_and_restart(postgres: LocalPostgres) -> None:
    url = postgres.url
    await query(url, "CREATE TABLE kept AS SELECT 42 AS answer")
    open_connection = await asyncpg.connect(url)
    postgres.kill()
    with pytest.raises((asyncpg.PostgresConnectionError, asyncpg.InterfaceError, OSError)):
        await open_connection.fetchval("SELECT 1")
    postgres.restart()
    first_pid = postgres.pid()
    postgres.restart()
    assert postgres.pid() != first_pid
    assert await query(url, "SELECT answer FROM kept") == 42


async def test_moves_when_its_port_is_taken(postgres: LocalPostgres) -> None:
    old_url = postgres.url
    postgres.stop()
    with socket.create_server(("127.0.0.1", urlsplit(old_url).port)):
        postgres.start()
    assert postgres.url != old_url
    assert await query(postgres.url, "SELECT 1") == 1


async def test_a_folder_in_use_is_refused(postgres: LocalPostgres) -> None:
    with pytest.raises(LaunchError, match="PostgreSQL is already running in"):
        LocalPostgres(postgres.folder).start()
    assert await query(postgres.url, "SELECT 1") == 1


def test_a_failed_start_gives_the_cause(created: Path) -> None:
    with pytest.raises(LaunchError, match=r'(?s)PostgreSQL exited with code 1.*parameter "max_connections"'):
        LocalPostgres(created, settings={"max_connections": "many"}).start()


def test_a_file_in_place_of_the_folder_is_refused(tmp_path: Path) -> None:
    (tmp_path / "file").touch()
    with pytest.raises(LaunchError, match="Cannot keep PostgreSQL's data in"):
        LocalPostgres(tmp_path / "file").start()
