"""What the attempts of one `worker` or `run` process share, and what each has around it: its output and its stop."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from attemptlog.base.aio import cancel, task_group
from attemptlog.client.http import ApiClient
from attemptlog.worker.claims import Claim, Executor
from attemptlog.worker.courier import ShortLogs
from attemptlog.worker.guardians import Guardians
from attemptlog.worker.heartbeats import Heartbeats
from attemptlog.worker.log_backlog import Budget
from attemptlog.worker.log_shipper import Echo, LogShipper
from attemptlog.worker.output import Masker, TaskOutput
from attemptlog.worker.process_tree import LINGER_SECONDS, ProcessTree, StartGuardian, process_tree
from attemptlog.worker.shutdown import Shutdown
from attemptlog.worker.slots import Slots

# The report waits this long for the log, so that whoever sees the outcome can read why.
_LOG_BEFORE_REPORT_SECONDS = 2
_LOG_AFTER_REPORT_SECONDS = 600
_LOG_AT_EXIT_SECONDS = 10


class _Shipping(NamedTuple):
    output: TaskOutput
    task: "asyncio.Task[None]"
    # Done if the log is empty and waits for others. It explains nothing, so the report need not wait for it.
    delayed: "asyncio.Future[None]"


@dataclass
class Host:
    executor: Executor
    # With connections of its own, so that a slow log store cannot hold up a heartbeat.
    log_api: ApiClient
    say: Callable[[str], None]
    grace: float
    # None is the default pace.
    heartbeat_interval: float | None
    echo: Echo | None = None
    shutdown: Shutdown = field(default_factory=Shutdown)
    slots: Slots = field(default_factory=Slots)
    # Variables that every task gets, and whose values no log or result may show.
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    heartbeats: Heartbeats = field(init=False)
    _group: asyncio.TaskGroup = field(init=False)
    _shipping: dict[Claim, _Shipping] = field(default_factory=dict)
    _unshipped: Budget = field(default_factory=Budget)
    _guardians: Guardians = field(default_factory=Guardians)
    _short_logs: ShortLogs = field(init=False)
    _echoing: int = 0

    def __post_init__(self) -> None:
        self._short_logs = ShortLogs(self.log_api)

    @asynccontextmanager
    async def working(self) -> AsyncIterator[asyncio.TaskGroup]:
        """Attempts run within this. It keeps the executor announced, and at its end waits for their logs."""
        self.heartbeats = Heartbeats(self.executor)
        async with self.executor.present(), self.heartbeats.watching(), task_group() as self._group:
            with closing(self._guardians):
                yield self._group
            await self._finish_logs()

    @asynccontextmanager
    async def forked(
        self,
        claim: Claim,
        argv: Sequence[str],
        extra: Mapping[str, str],
        *,
        cwd: str | None = None,
        linger: float = LINGER_SECONDS,
        grace: float | None = None,
        start_guardian: StartGuardian | None = None,
    ) -> AsyncIterator[ProcessTree]:
        """A tree whose output is shipped, and which is stopped when we are."""
        variables, output = {**self.secrets, **extra, **claim.variables}, TaskOutput(self.masker())
        grace = self.grace if grace is None else grace
        start_guardian = start_guardian or self._guardians.start
        async with process_tree(
            argv, variables, grace, cwd=cwd, linger=linger, output=output, start_guardian=start_guardian
        ) as tree:
            delayed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            shipping = self._group.create_task(self._ship(claim, output, partial(delayed.set_result, None)))
            self._shipping[claim] = _Shipping(output, shipping, delayed)
            stopping = self._group.create_task(self._stop_with_us(tree))
            tree.ended.add_done_callback(lambda _: self.slots.lend_soon(claim))
            try:
                yield tree
            finally:
                stopping.cancel()
                output.close()
                giving_up = asyncio.get_running_loop().call_later(_LOG_AFTER_REPORT_SECONDS, shipping.cancel)
                shipping.add_done_callback(lambda _: giving_up.cancel())

    def masker(self) -> Masker:
        return Masker(self.secrets.values())

    async def end_log(self, claim: Claim, remarks: Sequence[str]) -> None:
        if claim in self._shipping:
            output, *either = self._shipping[claim]
            output.close(remarks)
            await asyncio.wait(either, timeout=_LOG_BEFORE_REPORT_SECONDS, return_when=asyncio.FIRST_COMPLETED)

    async def _finish_logs(self) -> None:
        while unfinished := [it.task for it in self._shipping.values() if not it.task.done()]:
            await asyncio.wait(unfinished, timeout=_LOG_AT_EXIT_SECONDS)
            # Whoever reads our output may take their time over it, as with any program.
            if not self._echoing:
                await cancel(unfinished)

    async def _ship(self, claim: Claim, output: TaskOutput, on_delay: Callable[[], None]) -> None:
        dispatch = claim.attempt_id, claim.dispatch
        whole = partial(self._short_logs.store, *dispatch, on_delay)
        shipper = LogShipper(
            self.log_api, *dispatch, task=claim.task, token=claim.token, budget=self._unshipped, store_whole=whole
        )
        try:
            await shipper.ship(output, partial(self._echo, output))
            if shipper.problem:
                self.say(f"{claim}: the rest of its log was refused: {shipper.problem}")
        except asyncio.CancelledError:
            self.say(f"{claim}: the end of its log is lost: {shipper.problem or 'it was not stored in time'}")
            raise
        finally:
            del self._shipping[claim]

    async def _echo(self, output: TaskOutput, data: bytes) -> None:
        if self.echo is not None and output.from_task:
            self._echoing += 1
            try:
                await self.echo(data)
            finally:
                self._echoing -= 1

    async def _stop_with_us(self, tree: ProcessTree) -> None:
        await self.shutdown.stopping.wait()
        tree.stop(self.grace)
        await self.shutdown.hurried.wait()
        tree.stop(0)
