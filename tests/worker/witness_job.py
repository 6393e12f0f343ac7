"""A job that is hard to stop: `witness_job.py FOLDER LINGER LAST_TRY`.

It takes an exclusive lock, which its children inherit, so the lock is free only when every one of them has gone.
Each process traps SIGTERM and lingers for up to LINGER seconds, or for good. Try LAST_TRY and later ones succeed.
"""

import fcntl
import os
import random
import signal
import sys
import time

folder, linger, last_try = sys.argv[1], float(sys.argv[2]), int(sys.argv[3])
try_number = int(os.environ["ATTEMPTLOG_TRY_NUMBER"])


def record(event):
    events = os.open(f"{folder}/events", os.O_CREAT | os.O_WRONLY | os.O_APPEND)
    os.write(events, f"{event} {try_number} {os.getpid()} {time.time()}\n".encode())


def live(event):
    record(event)
    # Bounded, so that a failing test leaves nothing behind for long.
    if signal.sigtimedwait([signal.SIGTERM], 120):
        record("term")
        time.sleep(120 if linger == float("inf") else random.Random().uniform(0, linger))
    os._exit(0)


signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
try:
    fcntl.flock(os.open(f"{folder}/lock", os.O_CREAT | os.O_WRONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError:
    record("overlap")
    sys.exit(1)
if try_number >= last_try or os.path.exists(f"{folder}/succeed"):  # noqa: PTH110
    record("success")
    sys.exit(0)
if not os.fork():
    live("child")
if not os.fork():
    os.setsid()
    if os.fork():
        os._exit(0)
    live("daemon")
live("start")
