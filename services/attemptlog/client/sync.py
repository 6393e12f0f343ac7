"""The Python client for programs without asyncio."""

import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import httpx

from attemptlog.base.settings import Settings
from attemptlog.client.attempt import SyncAttempt
from attemptlog.client.client import Client
from attemptlog.client.loop_thread import LoopThread
from attemptlog.client.turn import Turn
from attemptlog_events.task import Task

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(method: Callable[Concatenate[Client, P], Awaitable[T]]) -> Callable[Concatenate["SyncClient", P], T]:
    @wraps(method)
    def call(self: "SyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._open().call(method(self._client, *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[Client, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate["SyncClient", P], Generator[T, None, None]]:
    @wraps(method)
    def iterate(self: "SyncClient", /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        return self._open().iterate(method(self._client, *args, **kwargs))

    return iterate


class SyncClient:
    """`Client` with methods that block. Threads may share it. It connects on first use; `with` or `close` ends it."""

    def __init__(
        self,
        bootstrap_servers: str | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        settings: Settings | None = None,
        timeout: float = 30.0,
    ) -> None:
        self._client = Client(bootstrap_servers, url=url, token=token, settings=settings, timeout=timeout)
        self._loop: LoopThread | None = None
        self._opening = threading.Lock()

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    send = _blocking(Client.send)
    send_all = _blocking(Client.send_all)
    publish = _blocking(Client.publish)
    follow = _iterating(Client.follow)
    task = _blocking(Client.task)
    tries = _blocking(Client.tries)
    describe = _blocking(Client.describe)
    tasks = _iterating(Client.tasks)
    task_pages = _iterating(Client.task_pages)
    decisions = _iterating(Client.decisions)
    search_decisions = _iterating(Client.search_decisions)
    find_attempt = _blocking(Client.find_attempt)
    locks = _blocking(Client.locks)
    logs = _iterating(Client.logs)
    log_page = _blocking(Client.log_page)
    wait = _blocking(Client.wait)
    result = _blocking(Client.result)
    try_result = _blocking(Client.try_result)
    workers = _blocking(Client.workers)

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """For any route that has no method here, as `Client.api.request`."""
        return self._open().call(self._client.api.request(method, path, **options))

    @contextmanager
    def attempt(self, task: Task, *, heartbeat_interval: float | None = None, **policy: Any) -> Iterator[SyncAttempt]:
        """As `Client.attempt`. The heartbeats come from the client's own thread, so the block may be busy."""
        loop = self._open()
        hold = loop.call(Turn(self._client, task, policy, heartbeat_interval).take())
        try:
            yield SyncAttempt(hold, loop)
        except BaseException as error:
            loop.call(hold.end(error))
            raise
        loop.call(hold.end(None))

    def close(self) -> None:
        with self._opening:
            loop, self._loop = self._loop, None
            if loop is not None and loop.running:
                try:
                    loop.call(self._client.__aexit__())
                finally:
                    loop.stop()

    def _open(self) -> LoopThread:
        with self._opening:
            if self._loop is None:
                loop = LoopThread()
                try:
                    loop.call(self._client.__aenter__())
                except BaseException:
                    loop.stop()
                    raise
                self._loop = loop
            return self._loop
