"""A job that is its own witness of a lock's limit: `slot_job.py FOLDER`.

For each of its locks it takes one of LIMITS[name] files, which the kernel frees only when the process has gone.
The job that finds the file `stay` ignores SIGTERM and lingers, so that a fault has something to strike.
"""

import fcntl
import json
import os
import random
import signal
import sys
import time

LIMITS = {"one": 1, "three": 3}
folder, index = sys.argv[1], os.environ["ATTEMPTLOG_MAP_INDEX"]


def record(event, lock="-", number=0):
    events = os.open(f"{folder}/events", os.O_CREAT | os.O_WRONLY | os.O_APPEND)
    os.write(events, f"{event} {index} {lock} {number}\n".encode())


def take(name, flags=fcntl.LOCK_NB):
    try:
        fcntl.flock(file := os.open(f"{folder}/{name}", os.O_CREAT | os.O_WRONLY), fcntl.LOCK_EX | flags)
    except BlockingIOError:
        return None
    return file


# One job looks at a time, so that finding every file taken proves that many holders at one moment.
turn = take("turn", 0)
if take(f"task-{index}") is None:
    record("overlap")
for lock, token in json.loads(os.environ["ATTEMPTLOG_LOCK_TOKENS"]).items():
    slot = next((it for it in range(LIMITS[lock]) if take(f"{lock}-{it}") is not None), None)
    record("overlap", lock) if slot is None else record("slot", lock, slot)
    record("token", lock, token)
os.close(turn)

try:
    os.unlink(f"{folder}/stay")  # noqa: PTH108
except FileNotFoundError:
    time.sleep(random.Random().uniform(0.05, 0.4))
else:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    record("staying")
    time.sleep(30)
record("done")
