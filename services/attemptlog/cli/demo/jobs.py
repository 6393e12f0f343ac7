"""The demo's two jobs. A worker runs this file as a script, so it imports only the standard library."""

import fcntl
import os
import signal
import sys
import time
from pathlib import Path


def say(message: str) -> None:
    os.write(1, f"try {os.environ['ATTEMPTLOG_TRY_NUMBER']}: {message}\n".encode())


def flaky(is_first: bool) -> int:
    say("connection reset by peer" if is_first else "fetched every row")
    return 1 if is_first else 0


def slow_to_stop(is_first: bool, lock: Path) -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        # Held until this process has exited.
        fcntl.flock(os.open(lock, os.O_CREAT | os.O_WRONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        say("another try still holds the lock")
        return 1
    say("took the exclusive lock; loading")
    if not is_first:
        say("loaded every row")
        return 0
    signal.sigwait([signal.SIGTERM])
    say("got SIGTERM; cleaning up, which takes a while")
    time.sleep(1)
    say("clean-up finished; exiting, which frees the lock")
    return 143


if __name__ == "__main__":
    first = os.environ["ATTEMPTLOG_TRY_NUMBER"] == "1"
    sys.exit(flaky(first) if sys.argv[1] == "flaky" else slow_to_stop(first, Path(sys.argv[2])))
