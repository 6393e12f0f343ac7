"""Runs one program and stops it when our parent is gone. `child.py` starts this file as a script.

It imports only the standard library, so that it starts fast and stays small. The lifeline is a socket to the parent.
We send it two lines: the program's pid (or why it did not start), then its exit code.
"""

import contextlib
import ctypes
import os
import select
import signal
import subprocess
import sys
import threading
import time

PR_SET_PDEATHSIG = 1


def before_exec() -> None:
    # A shell's background job ignores SIGINT, and the program would inherit that.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform == "linux":
        # Covers a SIGKILL of the tether itself.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def tell(lifeline: int, line: object) -> None:
    with contextlib.suppress(OSError):
        os.write(lifeline, f"{line}\n".encode(errors="replace"))


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def stop_when_orphaned(lifeline: int, parent: int, pid: int, stop_signal: int, grace: float) -> None:
    # A fork of the parent can hold the lifeline open, so look at the parent's pid too.
    while os.getppid() == parent and not select.select([lifeline], [], [], 1)[0]:
        continue
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, stop_signal)
        os.kill(pid, signal.SIGCONT)
    time.sleep(grace)
    kill_group(pid)


def guard(lifeline: int, parent: int, stop_signal: int, grace: float, argv: list[str]) -> None:
    try:
        program = subprocess.Popen(argv, stdin=subprocess.DEVNULL, process_group=0, preexec_fn=before_exec)
    except OSError as error:
        tell(lifeline, error.strerror)
        return
    for polite_signal in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(polite_signal, lambda *_: program.send_signal(stop_signal))
    tell(lifeline, program.pid)
    watch = (lifeline, parent, program.pid, stop_signal, grace)
    threading.Thread(target=stop_when_orphaned, args=watch, daemon=True).start()
    exit_code = program.wait()
    kill_group(program.pid)
    tell(lifeline, exit_code)


if __name__ == "__main__":
    guard(sys.stdin.fileno(), int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), sys.argv[4:])
