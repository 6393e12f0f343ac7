"""The supervisor's handle on a task's processes, which a guardian holds for it."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import psutil

from attemptlog.base.aio import cancel
from attemptlog.base.errors import AttemptlogError
from attemptlog.worker import guardian
from attemptlog.worker.lease import Lease

_IDENTITY = ("ATTEMPTLOG_ATTEMPT_ID", "ATTEMPTLOG_DISPATCH")


class CannotFork(AttemptlogError):
    """The machine is out of processes, memory or descriptors. The task has not run."""


@dataclass(frozen=True)
class Ending:
    # The first process's exit status, negative for a signal.
    status: int
    # Why it was stopped. None if it ended by itself.
    cause: Literal["asked", "fenced", "unguarded"] | None
    # Why it could not be executed.
    error: str | None

    def describe(self) -> str:
        if self.cause == "fenced":
            return "fenced: no heartbeat was acknowledged in time, so the supervisor stopped the task"
        if self.cause == "unguarded":
            return "the task's guardian process was killed, so the task was killed too"
        if self.status < 0:
            return f"killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return self.error or f"exited with status {self.status}"


class ProcessTree:
    """A task that is forked but does nothing until `release`. `ended` is done when all its processes are reaped."""

    def __init__(
        self, pid: int, lifeline: socket.socket, ended: "asyncio.Task[Ending]", output: asyncio.StreamReader
    ) -> None:
        self.pid = pid
        self.ended = ended
        self.output = output
        self._lifeline = lifeline

    def release(self) -> None:
        self._send(go=True)

    def fence(self, lease: Lease) -> None:
        self._send(lease=[lease.term_at, lease.kill_at])

    def stop(self, grace: float) -> None:
        """SIGTERM now, and SIGKILL after the grace. A later call can only shorten that."""
        self._send(stop=grace)

    def _send(self, **message: object) -> None:
        # It fails only when the guardian has gone, which `ended` deals with.
        with contextlib.suppress(OSError):
            self._lifeline.send(_line(**message))


@contextlib.asynccontextmanager
async def process_tree(argv: Sequence[str], variables: Mapping[str, str], grace: float) -> AsyncIterator[ProcessTree]:
    """The task inherits our environment, with `variables` in place of every ATTEMPTLOG_* one."""
    inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith("ATTEMPTLOG_")}
    loop, output = asyncio.get_running_loop(), asyncio.StreamReader()
    with contextlib.ExitStack() as stack:
        try:
            # Not an asyncio stream: a failed write would close that, and lose the guardian's last words.
            ours, theirs = socket.socketpair()
            stack.enter_context(ours).setblocking(False)
            with theirs:
                process = _start_guardian(theirs, inherited)
            await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(output), process.stdout)
            await loop.sock_sendall(ours, _line(argv=list(argv), env=inherited | dict(variables), grace=grace))
            if (pid := json.loads(await _next_line(ours) or "{}").get("pid")) is None:
                raise OSError((await output.read()).decode(errors="replace")[-500:])
        except OSError as error:
            raise CannotFork(f"cannot start a process: {error}") from None
        ended = asyncio.create_task(_ending(ours, process, variables))
        try:
            yield ProcessTree(pid, ours, ended, output)
        finally:
            await cancel([ended])


def _start_guardian(lifeline: socket.socket, env: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-I", "-S", guardian.__file__],
        stdin=lifeline.fileno(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=env,
        # A signal to our process group must not reach the guardian, which has to outlive us.
        start_new_session=True,
    )


def _line(**message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


async def _next_line(lifeline: socket.socket) -> bytes:
    """Empty if the guardian has gone."""
    line = b""
    while not line.endswith(b"\n"):
        try:
            byte = await asyncio.get_running_loop().sock_recv(lifeline, 1)
        except ConnectionError:
            return b""
        if not byte:
            return b""
        line += byte
    return line


async def _ending(lifeline: socket.socket, process: "subprocess.Popen[bytes]", variables: Mapping[str, str]) -> Ending:
    line = await _next_line(lifeline)
    while not line and await asyncio.to_thread(_kill_marked, variables):
        await asyncio.sleep(0.02)
    while process.poll() is None:
        process.send_signal(signal.SIGCONT)
        await asyncio.sleep(0.002)
    return Ending(**json.loads(line)) if line else Ending(-signal.SIGKILL, "unguarded", None)


def _kill_marked(variables: Mapping[str, str]) -> bool:
    """With both guardians gone, only their environment tells the task's processes. Returns whether any was found."""
    found = False
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            environment = process.environ()
            if all(environment.get(name) == variables[name] for name in _IDENTITY):
                process.kill()
                found = True
    return found
