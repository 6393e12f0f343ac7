"""Auditing partitions in worker processes, since each is independent of the others."""

import asyncio
import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from attemptlog.base.errors import AttemptlogError
from attemptlog.base.logging import configure_logging
from attemptlog.base.loop import run
from attemptlog.base.settings import Settings
from attemptlog.log import open_log
from attemptlog.tools.audit.partition import Job, Result, audit_partition

# Each is an interpreter with our libraries loaded, so their number is what sets the audit's memory.
WORKERS = 2
_POLL_SECONDS = 0.25
# In a worker: the count of records read by all of them, and the flag that tells them to give up.
_shared: dict[str, Any] = {}


async def audit_in_workers(settings: Settings, jobs: Sequence[Job], on_records: Callable[[int], None]) -> list[Result]:
    context = multiprocessing.get_context("spawn")
    read, abandoned = context.Value("q", 0), context.Event()
    with ProcessPoolExecutor(WORKERS, context, _prepare, (settings, read, abandoned)) as pool:
        # The longest first, so that the workers end together.
        futures = [pool.submit(_work, settings, job) for job in sorted(jobs, key=lambda job: -job.stop)]
        try:
            reported = 0
            while not all(future.done() and future.result() for future in futures):
                await asyncio.sleep(_POLL_SECONDS)
                on_records((now := read.value) - reported)
                reported = now
        except BrokenProcessPool:
            raise AttemptlogError("a process of the audit was killed, so nothing is verified") from None
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)
    return sorted((future.result() for future in futures), key=lambda result: result.report.partition)


def _prepare(settings: Settings, read: Any, abandoned: Any) -> None:
    _shared.update(read=read, abandoned=abandoned)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    configure_logging(settings, service=False)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # Batches make many short-lived objects and few cycles.
    gc.set_threshold(50_000, 20, 20)
    gc.freeze()


def _exit_with_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)


def _work(settings: Settings, job: Job) -> Result:
    async def audit() -> Result:
        async with open_log(settings) as log:
            return await audit_partition(log, job, _count)

    return run(audit())


def _count(records: int) -> None:
    if _shared["abandoned"].is_set():
        raise AttemptlogError("the audit was abandoned")
    with _shared["read"].get_lock():
        _shared["read"].value += records
