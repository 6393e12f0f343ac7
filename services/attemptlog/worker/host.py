"""What the attempts of one `worker` or `run` process share, and what each has around it: its output and its stop."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from attemptlog.base.aio import cancel
from attemptlog.client.http import ApiClient
from attemptlog.worker.claims import Claim, Executor
from attemptlog.worker.log_shipper import Echo, LogShipper
from attemptlog.worker.process_tree import ProcessTree, process_tree
from attemptlog.worker.shutdown import Shutdown

# The report waits this long for the log, so that whoever sees the outcome can read why.
_LOG_BEFORE_REPORT_SECONDS = 2
_LOG_AFTER_REPORT_SECONDS = 600
_LOG_AT_EXIT_SECONDS = 10


@dataclass
class Host:
    executor: Executor
    # With connections of its own, so that a slow log store cannot hold up a heartbeat.
    log_api: ApiClient
    say: Callable[[str], None]
    grace: float
    heartbeat_interval: float
    echo: Echo | None = None
    shutdown: Shutdown = field(default_factory=Shutdown)
    _shipping: dict[Claim, "asyncio.Task[None]"] = field(default_factory=dict)
    _echoing: int = 0

    @asynccontextmanager
    async def forked(self, claim: Claim, argv: Sequence[str], extra: Mapping[str, str]) -> AsyncIterator[ProcessTree]:
        """A tree whose output is shipped, and which is stopped when we are."""
        async with process_tree(argv, claim.variables | dict(extra), self.grace) as tree:
            shipper = LogShipper(self.log_api, claim.attempt_id, claim.dispatch)
            shipping = self._shipping[claim] = asyncio.create_task(self._ship(claim, shipper, tree))
            stopping = asyncio.create_task(self._stop_with_us(tree))
            try:
                yield tree
            finally:
                stopping.cancel()
                giving_up = asyncio.get_running_loop().call_later(_LOG_AFTER_REPORT_SECONDS, shipping.cancel)
                shipping.add_done_callback(lambda _: giving_up.cancel())

    async def flush_log(self, claim: Claim) -> None:
        if shipping := self._shipping.get(claim):
            await asyncio.wait([shipping], timeout=_LOG_BEFORE_REPORT_SECONDS)

    async def finish_logs(self) -> None:
        try:
            while self._shipping:
                await asyncio.wait(self._shipping.values(), timeout=_LOG_AT_EXIT_SECONDS)
                # Whoever reads our output may take their time over it, as with any program.
                if not self._echoing:
                    break
        finally:
            await cancel(list(self._shipping.values()))

    async def _ship(self, claim: Claim, shipper: LogShipper, tree: ProcessTree) -> None:
        try:
            await shipper.ship(tree.output, self._echo)
        except asyncio.CancelledError:
            self.say(f"{claim}: the end of its log is lost: {shipper.problem or 'it was not stored in time'}")
            raise
        finally:
            del self._shipping[claim]

    async def _echo(self, data: bytes) -> None:
        if self.echo is not None:
            self._echoing += 1
            try:
                await self.echo(data)
            finally:
                self._echoing -= 1

    async def _stop_with_us(self, tree: ProcessTree) -> None:
        await self.shutdown.asked.wait()
        tree.stop(self.grace)
        await self.shutdown.hurried.wait()
        tree.stop(0)
