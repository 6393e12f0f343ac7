"""A workload's first process, which the guardian lets go once the start is accepted. It runs in Airflow's Python.

It takes the workload from the worker, forks Airflow's own supervisor, and copies what that logs to standard output.
"""

import json
import os
import select
import signal
import socket
import sys
import tempfile
import time
import traceback
from collections.abc import Sequence
from functools import cache
from typing import IO, Any, NoReturn

_COPY_SECONDS = 0.25
# So that a short task's log is stored in one piece, which costs the service much less.
_FIRST_COPY_SECONDS = 3.0


class _Copier:
    """Follows a file. It copies whole lines, so that those of two files do not run into each other."""

    def __init__(self, file: IO[bytes], token: str) -> None:
        self._descriptor = file.fileno()
        self._offset = os.fstat(self._descriptor).st_size
        self._token = token.encode()
        self._unfinished = b""

    def copy(self, *, last: bool) -> None:
        while data := os.pread(self._descriptor, 1 << 20, self._offset):
            self._offset += len(data)
            lines, newline, self._unfinished = (self._unfinished + data).rpartition(b"\n")
            self._write(lines + newline)
        if last and self._unfinished:
            self._write(self._unfinished + b"\n")

    def _write(self, data: bytes) -> None:
        sys.stdout.buffer.write(data.replace(self._token, b"***") if self._token else data)
        sys.stdout.buffer.flush()


def run(mail: int, program: str, argv: list[str], env: dict[str, str], cwd: str | None) -> str:
    """In place of the guardian's `exec`, so it returns only with the reason for a failure."""
    from airflow.sdk.log import init_log_file

    os.environ.update({name: value for name, value in env.items() if name.startswith("ATTEMPTLOG_")})
    with socket.socket(fileno=mail) as channel:
        channel.sendall(b"?")
        letter = json.loads(channel.makefile("rb").readline() or '{"problem": "the worker has gone"}')
    if "problem" in letter:
        return f"its workload could not be read: {letter['problem']}"
    try:
        workload = _decode(letter["workload"])
        log_path = getattr(workload, "log_path", None)
        files = [tempfile.TemporaryFile("a+b"), *([init_log_file(log_path).open("rb")] if log_path else [])]  # noqa: SIM115
    except (OSError, ValueError) as error:
        return f"its workload cannot be run: {error}"[:2000]
    copiers = [_Copier(file, workload.token) for file in files]
    # A stop is for Airflow's processes to act on, and what they then log must still be copied.
    stops: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: stops.append(number))
    if not (supervisor := os.fork()):
        _supervise(workload, files[0].fileno())
    status = _copy_until_gone(supervisor, copiers, stops)
    os._exit(status if status >= 0 else 128 - status)


@cache
def decoder() -> Any:
    """The fork server calls this first, so that no task has to build it."""
    from airflow.executors.workloads import ExecutorWorkload
    from pydantic import TypeAdapter

    return TypeAdapter(ExecutorWorkload)


def _decode(text: str) -> Any:
    from pydantic import ValidationError

    try:
        return decoder().validate_json(text)
    except ValidationError as error:
        # The error's own text quotes the workload, token and all.
        problems = "; ".join(f"{'.'.join(map(str, it['loc']))}: {it['type']}" for it in error.errors())
        raise ValueError(f"is the scheduler's Airflow another version than this worker's? {problems}") from None


def _supervise(workload: Any, output: int) -> NoReturn:
    from airflow.executors.base_executor import BaseExecutor

    status = 1
    try:
        os.dup2(output, 1)
        os.dup2(output, 2)
        # As a new interpreter would have them.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        status = int(BaseExecutor.run_workload(workload, subprocess_logs_to_stdout=False) or 0)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status if status >= 0 else 128 - status)


def _copy_until_gone(supervisor: int, copiers: Sequence[_Copier], stops: Sequence[int]) -> int:
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    first_copy_at = time.monotonic() + _FIRST_COPY_SECONDS
    while True:
        gone, status = os.waitpid(supervisor, os.WNOHANG)
        if gone or stops or time.monotonic() >= first_copy_at:
            for copier in copiers:
                copier.copy(last=bool(gone))
        if gone:
            return os.waitstatus_to_exitcode(status)
        if select.select([woken], [], [], _COPY_SECONDS)[0]:
            os.read(woken, 4096)
