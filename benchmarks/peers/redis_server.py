"""Redis on loopback, as Celery's broker and result backend."""

import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from attemptlog.launcher import Child, free_port
from benchmarks.peers.environments import conda_programs


class Redis(NamedTuple):
    url: str
    pid: int


@contextmanager
def redis_server(folder: Path) -> Iterator[Redis]:
    """With Redis's defaults, so it answers from memory and syncs nothing to disk."""
    program = shutil.which("redis-server") or conda_programs("redis", "redis-server") / "redis-server"
    port = free_port()
    with Child([program, "--bind", "127.0.0.1", "--port", str(port)], log=folder / "redis.log", cwd=folder) as server:
        server.wait_until(lambda: _answers(port))
        yield Redis(f"redis://127.0.0.1:{port}/0", server.pid)


def _answers(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=5) as connection:
        connection.sendall(b"PING\r\n")
        return connection.recv(16).startswith(b"+PONG")
    return False
