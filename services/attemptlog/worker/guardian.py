"""Runs one task at a time, and sees to it that every process it starts ends. `guardians.py` starts this as a script.

It imports only the standard library, so that it forks fast. During a task, standard input is a socket to its
supervisor, with one JSON object a line. The supervisor sends the task, then any of {"go"}, {"lease"}, {"limit"} and
{"stop"}. We answer with the task's pid, and with how it ended once nothing is left of its tree.

There are two of us, parent and child. Both adopt orphans, so the parent inherits the tree if the child is killed.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable

_LIFELINE = 0
_NEVER = float("inf")
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
# Ours to outlast when a service manager sends them to every process, but not for the task to inherit as ignored.
_IGNORED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGPIPE, signal.SIGXFSZ)
_GRACE_WITHOUT_SUPERVISOR = 1.0
_LINUX = sys.platform == "linux"
# Looked up once, because whatever a fork does before it executes the task is slow: it copies each page that it touches.
_PRCTL = ctypes.CDLL(None).prctl if _LINUX else None
# Turns this process into the task. It returns only if it fails, with the reason.
Execute = Callable[[str, list[str], dict[str, str], str | None], str]


def now() -> float:
    """The same in every process, and on Linux it goes on while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def _prctl(option: int, value: int) -> None:
    if _PRCTL is not None and _PRCTL(option, ctypes.c_ulong(value), 0, 0, 0) != 0:
        raise OSError(f"prctl({option}) was refused")


def _tell(**message: object) -> None:
    with contextlib.suppress(OSError):
        os.write(_LIFELINE, json.dumps(message).encode() + b"\n")


def _descendants() -> list[tuple[int, int]]:
    """Each one's pid and process group."""
    children: dict[int, list[tuple[int, int]]] = {}
    for name in filter(str.isdigit, os.listdir("/proc") if _LINUX else ()):  # noqa: PTH208
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
            _, parent, group = stat.read().rpartition(b")")[2].split()[:3]
            children.setdefault(int(parent), []).append((int(name), int(group)))
    found = children.pop(os.getpid(), [])
    for pid, _ in found:
        found.extend(children.pop(pid, ()))
    return found


def _signal_tree(task: int | None, *numbers: int) -> None:
    """Whole groups are signalled, which also reaches a child that is forked at this moment."""
    groups = {group for _, group in _descendants()} if _LINUX else {task}
    for number in numbers:
        # The first process hears first, so that it cannot take a child's stop for that child's own end.
        for group in sorted(groups, key=lambda it: it != task):
            if group and group != os.getpgrp():
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, number)


def _reap(statuses: dict[int, int], task: int | None) -> bool:
    """Whether any child is left. Every orphan becomes our child, so no child means no tree."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == task:
                statuses[task] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def _read_line(source: int) -> bytes:
    """For a sender that waits after its line. Empty if that has gone."""
    line = b""
    while not line.endswith(b"\n"):
        if not (part := _receive(source)):
            return b""
        line += part
    return line


def _fork_task(
    execute: Execute, program: str, argv: list[str], env: dict[str, str], cwd: str | None
) -> tuple[int, int, int]:
    """The pid, a gate that holds the task back until it is sent more variables, and a pipe for a failure to start."""
    (gate_out, gate_in), (failure_out, failure_in) = os.pipe(), os.pipe()
    if pid := os.fork():
        os.close(gate_out)
        os.close(failure_in)
        return pid, gate_in, failure_out
    try:
        os.close(gate_in)
        os.setsid()
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), _LIFELINE)
        for number in _IGNORED:
            signal.signal(number, signal.SIG_DFL)
        if more := _read_line(gate_out):
            os.write(failure_in, execute(program, argv, env | json.loads(more), cwd).encode(errors="replace"))
    finally:
        os._exit(127)


def _execute(program: str, argv: list[str], env: dict[str, str], cwd: str | None) -> str:
    if cwd is not None:
        try:
            os.chdir(cwd)
        except OSError as error:
            return f"cannot enter the folder {cwd[:200]!r}: {error.strerror}"
    try:
        os.execve(program, argv, env)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        if isinstance(error, FileNotFoundError) and os.access(program, os.F_OK):
            reason = "the interpreter in its first line is missing, or the line ends in CRLF"
        return f"cannot run {argv[0][:200]!r}: {reason}"


class _Guard:
    def __init__(
        self,
        execute: Execute,
        program: str,
        argv: list[str],
        env: dict[str, str],
        cwd: str | None,
        grace: float,
        linger: float,
    ) -> None:
        self.grace, self.linger = grace, linger
        self.pid, self.gate, self.failure = _fork_task(execute, program, argv, env, cwd)
        self.statuses: dict[int, int] = {}
        self.released = False
        self.stopping = False
        self.cause: str | None = None
        self.leftovers = 0
        self.grace_ends = self.linger_ends = self.limit = self.fence_term = self.fence_kill = _NEVER

    def watch(self) -> None:
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        _tell(pid=self.pid)
        sources, unread = [woken, _LIFELINE], b""
        while _reap(self.statuses, self.pid):
            ready = select.select(sources, [], [], self.enforce())[0]
            if woken in ready:
                os.read(woken, 4096)
            if _LIFELINE in ready:
                if not (received := _receive(_LIFELINE)):
                    sources.remove(_LIFELINE)
                    self.stop("abandoned", min(self.grace, _GRACE_WITHOUT_SUPERVISOR))
                *lines, unread = (unread + received).split(b"\n")
                for line in lines:
                    self.obey(**json.loads(line))
        if not _LINUX:
            _signal_tree(self.pid, signal.SIGKILL)
        error = os.read(self.failure, 4096).decode() or None
        _tell(status=self.statuses[self.pid], cause=self.cause, error=error, leftovers=self.leftovers)
        signal.set_wakeup_fd(-1)
        for descriptor in (woken, wake, self.gate, self.failure):
            os.close(descriptor)

    def obey(
        self,
        lease: list[float] | None = None,
        limit: float = _NEVER,
        go: dict[str, str] | None = None,
        stop: float | None = None,
    ) -> None:
        self.limit = min(self.limit, limit)
        if lease is not None:
            self.fence_term, self.fence_kill = lease
        if stop is not None:
            self.stop("asked", stop)
        if go is not None and not self.stopping and now() < min(self.fence_term, self.limit):
            self.released = True
            with contextlib.suppress(BrokenPipeError):
                os.write(self.gate, json.dumps(go).encode() + b"\n")

    def enforce(self) -> float:
        """Sends the signals that are due, and returns how long to sleep."""
        if self.statuses:
            self.linger_ends = min(self.linger_ends, now() + self.linger)
        if now() >= self.linger_ends:
            self.stop(None, self.grace)
        if now() >= self.limit:
            self.stop("timed_out", self.grace)
        if now() >= self.fence_term:
            self.stop("fenced", self.grace)
        kill_at = min(self.grace_ends, self.fence_kill)
        if now() >= kill_at:
            _signal_tree(self.pid, signal.SIGKILL)
            return 0.02
        wake_at = kill_at if self.stopping else min(self.fence_term, self.limit, self.linger_ends)
        # Never long, because select does not count the time for which the machine is suspended.
        return max(0.0, min(1.0, wake_at - now()))

    def stop(self, cause: str | None, grace: float) -> None:
        self.grace_ends = min(self.grace_ends, now() + (grace if self.released else 0))
        if not self.stopping:
            self.stopping = True
            _reap(self.statuses, self.pid)
            # A task that had already exited keeps its own outcome.
            self.cause = None if self.statuses else cause
            self.leftovers = len(_descendants()) if self.statuses else 0
            _signal_tree(self.pid, signal.SIGTERM, signal.SIGCONT)


def _receive(source: int) -> bytes:
    try:
        return os.read(source, 65536)
    except OSError:
        return b""


def _back_up(guard: int) -> None:
    """Kills the tree if the guard is killed or frozen."""
    if os.waitpid(guard, os.WUNTRACED)[1] == 0:
        return
    while _reap({}, None):
        _signal_tree(guard, signal.SIGKILL)
        time.sleep(0.01)
    _tell(status=-signal.SIGKILL, cause="unguarded", error=None)


def _become_the_guard() -> None:
    """Returns only in the child. The parent stays behind to back it up."""
    for number in _IGNORED:
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    if guard := os.fork():
        _back_up(guard)
        os._exit(0)
    os.setsid()
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _guard_one_task(execute: Execute) -> None:
    # The supervisor sends nothing more until it has the pid, so this reads no further than the task.
    if task := _read_line(_LIFELINE):
        _Guard(execute, **json.loads(task)).watch()


def _attach(lifeline: int, output: int) -> None:
    for source, target in ((lifeline, _LIFELINE), (output, 1), (output, 2)):
        os.dup2(source, target)


def main(execute: Execute) -> None:
    """For one task, whose lifeline and output are our standard streams already."""
    _become_the_guard()
    _guard_one_task(execute)
    os._exit(0)


def _serve() -> None:
    """Standard input is a socket that brings each task's lifeline and output."""
    control, nothing = socket.socket(fileno=os.dup(0)), os.open(os.devnull, os.O_RDWR)
    _attach(nothing, nothing)
    _become_the_guard()
    while descriptors := socket.recv_fds(control, 1, 2)[1]:
        _attach(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        _guard_one_task(_execute)
        _attach(nothing, nothing)
    os._exit(0)


if __name__ == "__main__":
    _serve()
