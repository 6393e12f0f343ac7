"""A server's folder: who may use it, and what it remembers between starts."""

import fcntl
import json
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from attemptlog.launcher.errors import LaunchError
from attemptlog.launcher.ports import free_port, is_free
from attemptlog.launcher.progress import Report

_OLD_SERVERS_TIMEOUT = 60.0


class ServerFolder:
    """Claims `path` until `release`.

    Two locks tell a folder in use from one whose owner was killed. Only the owning process holds the first.
    Its tethers share the second, `running_lock`, so that one comes free when the last old server is down.
    """

    def __init__(self, path: Path, server: str, report: Report) -> None:
        self.path = path
        self._locks: list[int] = []
        try:
            path.mkdir(parents=True, exist_ok=True)
            # A process that was killed a moment ago may not have dropped its lock yet.
            if not _acquire(self._open_lock("owner.lock"), timeout=1.0):
                raise LaunchError(f"{server} is already running in {path}. Stop it, or use another folder.")
            self.running_lock = self._open_lock("running.lock")
            if not _acquire(self.running_lock, timeout=0):
                report(f"Waiting for the previous {server} to stop")
                if not _acquire(self.running_lock, _OLD_SERVERS_TIMEOUT):
                    raise LaunchError(f"The previous {server} in {path} has not stopped.")
        except BaseException as error:
            self.release()
            if isinstance(error, OSError):
                raise LaunchError(f"Cannot keep {server}'s data in {path}: {error}") from error
            raise

    def release(self) -> None:
        while self._locks:
            os.close(self._locks.pop())

    def write(self, name: str, text: str) -> Path:
        """Replace a file in one step. Only its owner can read it, since some hold passwords."""
        partial = self.path / f"{name}.partial"
        with open(partial, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        return partial.replace(self.path / name)

    def remembered(self, name: str, first_value: Callable[[], str]) -> str:
        if not (self.path / name).exists():
            self.write(name, first_value())
        return (self.path / name).read_text(encoding="utf-8").strip()

    def ports(self, names: Iterable[str]) -> dict[str, int]:
        """A port for each name: last time's if it is still free."""
        try:
            before: dict[str, int] = json.loads((self.path / "ports.json").read_bytes())
        except (FileNotFoundError, ValueError):
            before = {}
        ports: dict[str, int] = {}
        for name in names:
            port = before.get(name)
            while port is None or port in ports.values() or not is_free(port):
                port = free_port()
            ports[name] = port
        self.write("ports.json", json.dumps(ports))
        return ports

    def _open_lock(self, name: str) -> int:
        self._locks.append(os.open(self.path / name, os.O_RDWR | os.O_CREAT, 0o600))
        return self._locks[-1]


def _acquire(descriptor: int, timeout: float) -> bool:
    # Plain flock, because filelock does not hand out its descriptor for a tether to inherit.
    deadline = time.monotonic() + timeout
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.05)
        else:
            return True
