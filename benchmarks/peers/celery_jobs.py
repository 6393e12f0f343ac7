"""A Celery application whose task runs a command, and, as a script, its client. It runs with Celery's Python.

The client reads a count from each line of its input, has so many jobs run, and prints how many succeeded.
"""

import os
import subprocess
import sys
import time

from celery import Celery
from redis import Redis

_URL = os.environ["BENCHMARK_REDIS"]
_PATIENCE = 120
app = Celery("celery_jobs", broker=f"{_URL}/0", backend=f"{_URL}/1")
# So that a job outlives its worker, as ours do. Everything else is Celery's default.
app.conf.update(task_acks_late=True, task_reject_on_worker_lost=True)


def _run(argv: list[str]) -> int:
    return subprocess.run(argv, check=True).returncode


run = app.task(_run, name="run")


def _succeeded(count: int, results: Redis) -> int:
    """Counting the results costs Celery's side less than waiting for each would."""
    results.flushdb()
    with app.producer_or_acquire() as producer:
        for _ in range(count):
            # The flag spares the client a subscription. The message's own header still has the result stored.
            run.apply_async((["true"],), producer=producer, ignore_result=True, headers={"ignore_result": False})
    deadline = time.monotonic() + _PATIENCE
    while results.dbsize() < count and time.monotonic() < deadline:
        time.sleep(0.02)
    return sum(app.backend.decode(it)["status"] == "SUCCESS" for it in results.mget(results.keys()))


if __name__ == "__main__":
    stored = Redis.from_url(f"{_URL}/1")
    for line in sys.stdin:
        print(_succeeded(int(line), stored), flush=True)
