"""Celery on Redis: one prefork worker with late acknowledgements and a result backend."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from attemptlog.launcher import Child
from benchmarks.failure import expect
from benchmarks.peers.environments import clean_environment, python_with
from benchmarks.peers.redis_server import redis_server

VERSION = "5.7.0"
_APPLICATION = Path(__file__).with_name("celery_jobs.py")


class CeleryJobs:
    def __init__(self, client: "subprocess.Popen[str]", pids: dict[str, int]) -> None:
        self.pids = pids | {"client": client.pid}
        self._client = client

    def run(self, count: int) -> None:
        assert self._client.stdin is not None and self._client.stdout is not None
        print(count, file=self._client.stdin, flush=True)
        expect("jobs that succeeded under Celery", self._client.stdout.readline().strip(), str(count))


@contextmanager
def celery_jobs(folder: Path, concurrency: int) -> Iterator[CeleryJobs]:
    python = python_with(f"celery-{VERSION}", [f"celery[redis]=={VERSION}"])
    work = ["-m", "celery", "-A", _APPLICATION.stem, "worker", f"--concurrency={concurrency}"]
    with redis_server(folder) as redis:
        env = clean_environment() | {
            "BENCHMARK_REDIS": redis.url.removesuffix("/0"),
            "PYTHONPATH": str(_APPLICATION.parent),
        }
        with (
            Child([python, *work], log=folder / "celery.log", env=env, cwd=folder) as worker,
            subprocess.Popen(
                [python, _APPLICATION], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            ) as client,
        ):
            yield CeleryJobs(client, {"redis": redis.pid, "worker": worker.pid})
