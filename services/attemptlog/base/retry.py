"""The one policy for waiting out an outage. Only Unavailable is tried again: any other error is a verdict."""

import time
from collections.abc import Awaitable, Callable
from typing import Final, TypeVar

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    stop_after_delay,
    stop_never,
    wait_random_exponential,
)

from attemptlog.base.aio import cancellations, prefer_cancellation
from attemptlog.base.errors import Unavailable

T = TypeVar("T")

_FIRST_PAUSE: Final = 0.1
LONGEST_PAUSE: Final = 5.0


async def retrying(
    call: Callable[[], Awaitable[T]],
    *,
    patience: float | None = None,
    longest_pause: float = LONGEST_PAUSE,
    on_outage: Callable[[Unavailable], object] | None = None,
) -> T:
    """Calls until it gets an answer, or for `patience` seconds. Pauses double, with jitter to spread callers out."""
    began, earlier = time.monotonic(), cancellations()
    try:
        # Most calls succeed, and setting tenacity up costs more than many of them do.
        return await call()
    except Unavailable as error:
        unreported = [error]

    def report(state: RetryCallState) -> None:
        if state.outcome and isinstance(error := state.outcome.exception(), Unavailable):
            prefer_cancellation(error, earlier)
            if on_outage is not None:
                on_outage(error)

    async def once() -> T:
        if unreported:
            raise unreported.pop()
        return await call()

    result: T = await AsyncRetrying(
        retry=retry_if_exception_type(Unavailable),
        wait=wait_random_exponential(_FIRST_PAUSE, longest_pause, min=min(_FIRST_PAUSE, longest_pause) / 2),
        stop=stop_never if patience is None else stop_after_delay(patience - (time.monotonic() - began)),
        before_sleep=report,
        reraise=True,
    )(once)
    return result
