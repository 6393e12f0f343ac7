"""Calling the log store, which blocks."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Final, TypeVar

from attemptlog.base.errors import Unavailable

T = TypeVar("T")

# Each has threads of its own, so that a slow store holds up nothing else, and no search holds up a page or an upload.
UPLOADS: Final = ThreadPoolExecutor(8, "log-upload")
PAGES: Final = ThreadPoolExecutor(8, "log-page")
WHOLE_LOGS: Final = ThreadPoolExecutor(2, "whole-log")
_MOST_BYTES_TO_STORE = 64 * 1024 * 1024

_bytes_to_store = 0


@contextmanager
def waiting_to_be_stored(size: int) -> Iterator[None]:
    """What a slow store cannot take yet stays with the workers."""
    global _bytes_to_store
    if _bytes_to_store + size > _MOST_BYTES_TO_STORE:
        raise Unavailable("too many chunks are waiting for the log store")
    _bytes_to_store += size
    try:
        yield
    finally:
        _bytes_to_store -= size


async def in_thread(threads: ThreadPoolExecutor, call: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(threads, call)
