"""PostgreSQL as a child process on a loopback port."""

import contextlib
import os
import secrets
import shutil
import signal
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import psutil

from attemptlog.launcher.child import Child
from attemptlog.launcher.errors import LaunchError
from attemptlog.launcher.folder import ServerFolder
from attemptlog.launcher.ports import LOOPBACK
from attemptlog.launcher.postgres_account import unprivileged_prefix
from attemptlog.launcher.postgres_programs import find_postgres
from attemptlog.launcher.progress import Report, silent

USER = "attemptlog"
DATABASE = "attemptlog"
# What PostgreSQL says while the processes of a killed server are still on their way out.
_OLD_SERVER_SIGNS = ("is still in use", 'lock file "postmaster.pid" already exists')
_OLD_SERVER_TIMEOUT = 15.0


class LocalPostgres:
    """A server whose data stays in `folder`. `settings` are those of postgresql.conf."""

    def __init__(
        self, folder: Path, *, settings: Mapping[str, str] | None = None, progress: Report | None = None
    ) -> None:
        self.folder = folder.absolute()
        self.log_file = self.folder / "postgres.log"
        self._settings = dict(settings or {})
        self._report = progress or silent
        # All that the server itself may write. When we are root, it belongs to another user.
        self._home = self.folder / "server"
        self._data = self._home / "data"
        self._claim: ServerFolder | None = None
        self._child: Child | None = None
        self._url: str | None = None
        self._bin_dir: Path | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    @property
    def url(self) -> str:
        """Connects as a superuser, so it can also create databases."""
        if self._url is None:
            raise LaunchError("PostgreSQL has no address until it is started.")
        return self._url

    @property
    def bin_dir(self) -> Path:
        """Where this server's `psql`, `pg_dump` and other programs are."""
        if self._bin_dir is None:
            version_file = self._data / "PG_VERSION"
            self._bin_dir = find_postgres(int(version_file.read_text()) if version_file.exists() else None)
        return self._bin_dir

    def start(self) -> None:
        """Start the server unless it runs, and wait until it accepts connections."""
        if self._child is not None and self._child.poll() is None:
            return
        try:
            if self._claim is None:
                self._claim = ServerFolder(self.folder, "PostgreSQL", self._report)
                self._prepare(self._claim)
            self._report("Starting PostgreSQL")
            self._serve(self._claim)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self._child is not None:
            self._child.stop()
            self._child = None
        if self._claim is not None:
            self._claim.release()
            self._claim = None

    def kill(self) -> None:
        """SIGKILL the server and its backends. `start` or `restart` brings it back on the same port."""
        child = self._running_child()
        # Paused, it cannot start a backend that we would miss.
        child.send_signal(signal.SIGSTOP)
        for backend in psutil.Process(child.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                backend.kill()
        child.kill()

    def restart(self) -> None:
        """Shut down cleanly if running, and start again on the same port."""
        if self._child is not None:
            self._child.stop()
        self.start()

    def pid(self) -> int:
        return self._running_child().pid

    def _running_child(self) -> Child:
        if self._child is None or self._child.poll() is not None:
            raise LaunchError("PostgreSQL is not running.")
        return self._child

    def _prepare(self, claim: ServerFolder) -> None:
        self._home.mkdir(mode=0o700, exist_ok=True)
        self._prefix = unprivileged_prefix(self._home, self.bin_dir)
        if self._data.exists() and not (self.folder / "password").exists():
            raise LaunchError(f"{self.folder / 'password'} is missing. Restore it, or use another folder.")
        password = claim.remembered("password", lambda: secrets.token_hex(16))
        self._port = claim.ports(["postgres"])["postgres"]
        if not self._data.exists():
            self._create_cluster(claim, password)
        self._url = f"postgresql://{USER}:{password}@{LOOPBACK}:{self._port}/{DATABASE}"

    def _create_cluster(self, claim: ServerFolder, password: str) -> None:
        # Build beside the real place and then rename, so that an interrupted first start leaves nothing half made.
        fresh = self._home / "data.new"
        shutil.rmtree(fresh, ignore_errors=True)
        password_file = self._home / "password"
        password_file.write_text(password)
        password_file.chmod(0o644)  # The server's user must read it; the folder around it is private.
        try:
            options = [f"--username={USER}", f"--pwfile={password_file}", "--auth=scram-sha-256", "--encoding=UTF8"]
            self._run(claim, self.bin_dir / "initdb", "-D", fresh, "--no-locale", *options).check()
        finally:
            password_file.unlink()
        create = f'echo "CREATE DATABASE {DATABASE}" | "$0" --single -D "$1" -c exit_on_error=on postgres'
        self._run(claim, "/bin/sh", "-c", create, self.bin_dir / "postgres", fresh).check()
        fresh.rename(self._data)

    def _serve(self, claim: ServerFolder) -> None:
        settings = {
            "timezone": "UTC",
            **self._settings,
            "listen_addresses": LOOPBACK,
            "port": str(self._port),
            "unix_socket_directories": "",
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        deadline = time.monotonic() + _OLD_SERVER_TIMEOUT
        while True:
            self._child = self._run(claim, self.bin_dir / "postgres", "-D", self._data, *options)
            try:
                self._child.wait_until(self._accepts_connections)
            except LaunchError as error:
                if time.monotonic() > deadline or not any(sign in str(error) for sign in _OLD_SERVER_SIGNS):
                    raise
                time.sleep(0.2)
            else:
                return

    def _accepts_connections(self) -> bool:
        """As `pg_ctl --wait` does: the pid file's first line names the server, and its eighth gives the status."""
        try:
            lines = (self._data / "postmaster.pid").read_bytes().splitlines()
        except FileNotFoundError:
            return False
        is_ours = self._child is not None and lines[:1] == [str(self._child.pid).encode()]
        return is_ours and len(lines) >= 8 and lines[7].strip() == b"ready"

    def _run(self, claim: ServerFolder, *argv: str | Path) -> Child:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        return Child(
            [*self._prefix, *argv],
            name="PostgreSQL",
            log=self.log_file,
            env={**inherited, "LC_ALL": "C"},
            cwd=self._home,
            # The "fast" shutdown. SIGTERM would wait for every client to leave.
            stop_signal=signal.SIGINT,
            hold=[claim.running_lock],
        )
