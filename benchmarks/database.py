"""Blocking access to PostgreSQL, for seeding and checking."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import urlsplit

import asyncpg


class Database:
    def __init__(self, url: str, schema: str = "public") -> None:
        self.url = url
        self._loop = asyncio.new_event_loop()
        connecting = asyncpg.connect(url, loop=self._loop, server_settings={"search_path": schema})
        self._connection = self._loop.run_until_complete(connecting)

    def rows(self, query: str, *arguments: object) -> list[Any]:
        return list(self._loop.run_until_complete(self._connection.fetch(query, *arguments)))

    def value(self, query: str, *arguments: object) -> Any:
        return self.rows(query, *arguments)[0][0]

    def close(self) -> None:
        self._loop.run_until_complete(self._connection.close())
        self._loop.close()


@contextmanager
def scratch_database(server_url: str) -> Iterator[Database]:
    name = f"benchmark_{secrets.token_hex(4)}"
    with closing(Database(server_url)) as server:
        server.rows(f"CREATE DATABASE {name}")
        try:
            with closing(Database(urlsplit(server_url)._replace(path=f"/{name}").geturl())) as database:
                yield database
        finally:
            server.rows(f"DROP DATABASE {name} WITH (FORCE)")
