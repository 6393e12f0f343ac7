"""Sharing requests among a worker's attempts. A list costs the API, the writer and Kafka little more than one item."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")
_MOST = 64
# A request that hangs holds up the next for no longer than this.
_PATIENCE_SECONDS = 0.1


class Batcher(Generic[T, R]):
    """Sends an item at once, unless a list is on its way. All that come meanwhile make the next list."""

    def __init__(self, send_all: Callable[[list[T]], Awaitable[Sequence[R]]]) -> None:
        self._send_all = send_all
        self._unsent: dict[asyncio.Future[R], T] = {}
        self._sending: dict[asyncio.Future[R], _Request[R]] = {}
        self._holding: _Request[R] | None = None
        self._next: asyncio.Handle | None = None

    async def send(self, item: T) -> R:
        """Raises what the list's request raised. An item whose sender has given up is not sent late."""
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[R] = loop.create_future()
        self._unsent[answer] = item
        self._next = self._next or loop.call_soon(self._send_next)
        try:
            return await answer
        finally:
            self._unsent.pop(answer, None)
            if (request := self._sending.pop(answer, None)) and all(it.cancelled() for it in request.answers):
                request.task.cancel()

    def _send_next(self) -> None:
        self._next = self._holding = None
        if answers := list(islice((it for it in self._unsent if not it.done()), _MOST)):
            items = [self._unsent.pop(it) for it in answers]
            self._holding = request = _Request(answers, lambda: self._send_all(items))
            self._sending.update(dict.fromkeys(answers, request))
            self._next = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self._send_next)
            request.task.add_done_callback(lambda _: self._after(request))

    def _after(self, request: "_Request[R]") -> None:
        if request is self._holding and self._next is not None:
            self._next.cancel()
            self._send_next()


class _Request(Generic[R]):
    def __init__(self, answers: list["asyncio.Future[R]"], send: Callable[[], Awaitable[Sequence[R]]]) -> None:
        self.answers = answers
        self.task = asyncio.create_task(self._run(send))

    async def _run(self, send: Callable[[], Awaitable[Sequence[R]]]) -> None:
        try:
            for answer, result in zip(self.answers, await send(), strict=True):
                if not answer.done():
                    answer.set_result(result)
        except Exception as error:
            for answer in self.answers:
                if not answer.done():
                    answer.set_exception(error)
