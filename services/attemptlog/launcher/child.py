"""A child process that does not outlive this one, even after `kill -9`."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from attemptlog.launcher.errors import LaunchError

_TETHER = Path(__file__).with_name("tether.py")
_TAIL_BYTES = 16_384


class Child:
    """Starts `argv` at once, from any thread, and appends its output to `log`.

    A tether process stands between us and the program. When this process dies, the tether does what `stop` does:
    it sends `stop_signal`, then SIGKILL after `grace` seconds. `env` replaces the environment, as in `subprocess`.
    The tether keeps the descriptors in `hold` open until the program has ended, which suits file locks.
    """

    def __init__(
        self,
        argv: Sequence[str | Path],
        *,
        log: Path,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        name: str | None = None,
        stop_signal: signal.Signals = signal.SIGTERM,
        grace: float = 10.0,
        hold: Sequence[int] = (),
    ) -> None:
        self.name = name or Path(argv[0]).name
        self.log = log
        self._stop_signal = stop_signal
        self._grace = grace
        self._exit_code: int | None = None
        self._collecting = threading.Lock()
        log.parent.mkdir(parents=True, exist_ok=True)
        ours, theirs = socket.socketpair()
        with ours, theirs, log.open("ab") as output:
            self._log_start = output.tell()
            self._tether = subprocess.Popen(
                [sys.executable, "-I", "-S", _TETHER, str(os.getpid()), str(stop_signal.value), str(grace), *argv],
                stdin=theirs.fileno(),
                stdout=output,
                stderr=output,
                env=env,
                cwd=cwd,
                pass_fds=hold,
                # Ctrl-C should reach only us, so that we choose the order in which things stop.
                start_new_session=True,
            )
            # A bare descriptor, because garbage collection of this object must not stop the program.
            self._lifeline = ours.detach()
        answer = self._read_line()
        if not answer.isdigit():
            self._tether.wait()
            os.close(self._lifeline)
            raise LaunchError(f"Cannot run {argv[0]}: {answer or self.log_tail()}")
        self.pid = int(answer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    def poll(self) -> int | None:
        """The exit code (negative for a signal), or None while the program runs."""
        with self._collecting:
            if self._exit_code is None and self._tether.poll() is not None:
                self._exit_code = int(self._read_line() or -signal.SIGKILL)
                os.close(self._lifeline)
            return self._exit_code

    def wait(self, timeout: float | None = None) -> int:
        """The exit code. Raises `subprocess.TimeoutExpired` if the program still runs after `timeout` seconds."""
        while (exit_code := self.poll()) is None:
            self._tether.wait(timeout)
        return exit_code

    def send_signal(self, number: signal.Signals) -> None:
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def stop(self) -> int:
        self.send_signal(self._stop_signal)
        self.send_signal(signal.SIGCONT)
        try:
            return self.wait(self._grace)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self) -> int:
        self.send_signal(signal.SIGKILL)
        return self.wait()

    def wait_until(self, is_ready: Callable[[], bool], timeout: float = 120.0) -> None:
        """Poll `is_ready`. Raises `LaunchError` with the end of the log if the program exits or time runs out."""
        deadline = time.monotonic() + timeout
        while not is_ready():
            if (exit_code := self.poll()) is not None:
                raise self.failure(f"exited with code {exit_code} before it was ready")
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {timeout:g} seconds")
            time.sleep(0.05)

    def check(self, timeout: float = 120.0) -> None:
        """Wait for a one-off command. Raises `LaunchError` with the end of the log unless it succeeds."""
        with self:
            try:
                exit_code = self.wait(timeout)
            except subprocess.TimeoutExpired:
                raise self.failure(f"did not finish in {timeout:g} seconds") from None
        if exit_code != 0:
            raise self.failure(f"failed with code {exit_code}")

    def failure(self, what_happened: str) -> LaunchError:
        return LaunchError(f"{self.name} {what_happened}. The end of {self.log}:\n{self.log_tail() or '(empty)'}")

    def log_tail(self, lines: int = 20) -> str:
        """The last lines of this run, without Java stack frames, which would push the cause out of sight."""
        with self.log.open("rb") as log:
            log.seek(max(self._log_start, self.log.stat().st_size - _TAIL_BYTES))
            text = log.read().decode(errors="replace")
        return "\n".join([line for line in text.splitlines() if not line.startswith(("\tat ", "\t... "))][-lines:])

    def _read_line(self) -> str:
        line = b""
        while (byte := os.read(self._lifeline, 1)) not in (b"", b"\n"):
            line += byte
        return line.decode()
