"""Calling the log store, which blocks."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Final, TypeVar

T = TypeVar("T")

# Each has threads of its own, so that a slow store holds up nothing else, and no search holds up a page or an upload.
UPLOADS: Final = ThreadPoolExecutor(8, "log-upload")
PAGES: Final = ThreadPoolExecutor(8, "log-page")
WHOLE_LOGS: Final = ThreadPoolExecutor(2, "whole-log")


async def in_thread(threads: ThreadPoolExecutor, call: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(threads, call)
