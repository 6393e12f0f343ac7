"""The supervisor's handle on a task's processes, which a guardian holds for it."""

import asyncio
import contextlib
import json
import os
import resource
import secrets
import shutil
import signal
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Protocol

import psutil

from attemptlog.base.aio import task_group
from attemptlog.base.errors import AttemptlogError
from attemptlog.client.lease import Lease
from attemptlog.worker import guardian
from attemptlog.worker.ending import Ending
from attemptlog.worker.guardians import Guardians, KeptGuardian

_IDENTITY = ("ATTEMPTLOG_ATTEMPT_ID", "ATTEMPTLOG_DISPATCH")
# For children that are still finishing the first process's work when it exits, as those of `> >(gzip > out)` are.
LINGER_SECONDS = 5.0


class CannotFork(AttemptlogError):
    """The machine is out of processes, memory or descriptors. The task has not run."""


class Guardian(Protocol):
    stdout: IO[bytes] | None

    def poll(self) -> int | None: ...

    def send_signal(self, sig: int) -> None: ...


# Given the guardian's end of the lifeline, and its environment.
StartGuardian = Callable[[socket.socket, Mapping[str, str]], Awaitable[Guardian]]


class _ClosingAtTheEnd(asyncio.StreamReaderProtocol):
    """uvloop would keep the pipe open, and the garbage collector then closes a number that may be another's by then."""

    def eof_received(self) -> bool:
        super().eof_received()
        return False


class ProcessTree:
    """A task that is forked but does nothing until `release`. `ended` is done when all its processes are reaped."""

    def __init__(
        self, pid: int, lifeline: socket.socket, ended: "asyncio.Task[Ending]", output: asyncio.StreamReader
    ) -> None:
        self.pid = pid
        self.ended = ended
        self.output = output
        self._lifeline = lifeline

    def release(self, variables: Mapping[str, str] | None = None) -> None:
        """With the variables that only the accepted start could tell."""
        self._send(go=dict(variables or {}))

    def limit(self, seconds: float) -> None:
        """Has the task stopped after this long, whatever becomes of us."""
        self._send(limit=guardian.now() + seconds)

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
async def process_tree(
    argv: Sequence[str],
    variables: Mapping[str, str],
    grace: float,
    *,
    cwd: str | None = None,
    linger: float = LINGER_SECONDS,
    output: asyncio.StreamReader | None = None,
    start_guardian: StartGuardian | None = None,
) -> AsyncIterator[ProcessTree]:
    """The task inherits our environment, with `variables` in place of every ATTEMPTLOG_* one."""
    inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith("ATTEMPTLOG_")}
    if cwd is not None:
        # A relative entry would find programs in a folder of the publisher's choosing.
        inherited["PATH"] = os.pathsep.join(str(Path(it).absolute()) for it in os.get_exec_path())
        inherited["PWD"] = cwd
    task = {"program": _program(argv[0]), "argv": list(argv), "env": inherited | dict(variables), "cwd": cwd}
    line = _line(**task, grace=grace, linger=linger)
    loop, reader = asyncio.get_running_loop(), output or asyncio.StreamReader()
    with contextlib.ExitStack() as stack:
        start_guardian = start_guardian or stack.enter_context(contextlib.closing(Guardians())).start
        try:
            ours, process, pid = await _fork(stack, start_guardian, inherited, line)
            await loop.connect_read_pipe(lambda: _ClosingAtTheEnd(reader), process.stdout)
            if pid is None:
                raise OSError((await reader.read(65536)).decode(errors="replace")[-500:])
        except OSError as error:
            raise CannotFork(f"cannot start a process: {error}") from None
        async with task_group() as group:
            ended = group.create_task(_ending(ours, process, _mark(pid), variables))
            yield ProcessTree(pid, ours, ended, reader)
            ended.cancel()


async def _fork(
    stack: contextlib.ExitStack, start_guardian: StartGuardian, env: Mapping[str, str], task: bytes
) -> tuple[socket.socket, Guardian, int | None]:
    """The lifeline, its guardian and the task's pid. With no pid, the guardian's output says why."""
    while True:
        # Not an asyncio stream: a failed write would close that, and lose the guardian's last words.
        ours, theirs = socket.socketpair()
        stack.enter_context(ours).setblocking(False)
        with theirs:
            process = await start_guardian(theirs, env)
        if isinstance(process, KeptGuardian):
            stack.callback(process.pool.dismiss_if_assigned, process, theirs)
        with contextlib.ExitStack() as unused:
            if process.stdout is not None:
                unused.enter_context(process.stdout)
            with contextlib.suppress(ConnectionError):
                await asyncio.get_running_loop().sock_sendall(ours, task)
            pid = json.loads(await next_line(ours) or "{}").get("pid")
            # One that was harmed while idle can still look alive, which must not cost the task a try.
            if pid is not None or not (isinstance(process, KeptGuardian) and process.is_reused):
                unused.pop_all()
                return ours, process, pid


def _program(name: str) -> str:
    """Looked up on our PATH, whatever the task's is. Empty if it is not there."""
    if "/" in name:
        return name
    return str(Path(found).absolute()) if (found := shutil.which(name)) else ""


def _line(**message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


async def next_line(lifeline: socket.socket) -> bytes:
    """Empty if the guardian has gone."""
    line = b""
    while not line.endswith(b"\n"):
        try:
            if not (byte := await asyncio.get_running_loop().sock_recv(lifeline, 1)):
                return b""
            line += byte
            if byte != b"\n":
                with contextlib.suppress(BlockingIOError):
                    # What follows the line is left for the next call.
                    waiting = lifeline.recv(4096, socket.MSG_PEEK)
                    line += lifeline.recv(waiting.find(b"\n") + 1 or len(waiting))
        except ConnectionError:
            return b""
    return line


async def _ending(lifeline: socket.socket, process: Guardian, mark: int | None, variables: Mapping[str, str]) -> Ending:
    line = await next_line(lifeline)
    if line and isinstance(process, KeptGuardian):
        process.pool.take_back(process)
        return Ending(**json.loads(line))
    while not line and await asyncio.to_thread(_kill_marked, mark, variables):
        await asyncio.sleep(0.02)
    while process.poll() is None:
        process.send_signal(signal.SIGCONT)
        await asyncio.sleep(0.002)
    return Ending(**json.loads(line)) if line else Ending(-signal.SIGKILL, "unguarded", None)


def _mark(pid: int) -> int | None:
    """Gives the task a number that its processes inherit, as a limit which Linux does not enforce.

    The environment would not do for a forked task: all that others can read of it is the fork server's.
    """
    if sys.platform == "linux":
        with contextlib.suppress(OSError, ValueError):
            mark = 2**61 + secrets.randbits(61)
            resource.prlimit(pid, psutil.RLIMIT_LOCKS, (mark, resource.prlimit(pid, psutil.RLIMIT_LOCKS)[1]))
            return mark
    return None


def _kill_marked(mark: int | None, variables: Mapping[str, str]) -> bool:
    """With both guardians gone, only the mark or their environment tells the task's processes. True if any is found."""
    found, identity = False, {name: variables[name] for name in _IDENTITY}.items()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                continue
            if _has_mark(process, mark) or identity <= process.environ().items():
                process.kill()
                found = True
    return found


def _has_mark(process: psutil.Process, mark: int | None) -> bool:
    try:
        return mark is not None and process.rlimit(psutil.RLIMIT_LOCKS)[0] == mark
    except psutil.AccessDenied:
        return False
