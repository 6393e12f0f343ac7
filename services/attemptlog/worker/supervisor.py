"""Running a command as one attempt: start, heartbeats, fencing, and the report once its processes are reaped."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime

from attemptlog.base.aio import task_group
from attemptlog.base.errors import AttemptlogError
from attemptlog.client.runs import Run
from attemptlog.worker.claims import RETRY_SECONDS, Claim, persistently
from attemptlog.worker.execution_client import REQUEST_SECONDS, Answer, ExecutionClient
from attemptlog.worker.guardian import now
from attemptlog.worker.host import Host
from attemptlog.worker.lease import Lease, heartbeat_interval
from attemptlog.worker.process_tree import CannotFork, Ending, ProcessTree

_LATE_ANSWERS = 4


@dataclass(frozen=True)
class Outcome:
    """What an executor event would say."""

    error: str | None
    started: bool = True


async def supervise(host: Host, claim: Claim, run: Run, *, stop_is_final: bool = False) -> Outcome:
    """Returns when no process of the attempt is left. With `stop_is_final`, a shutdown fails the task for good."""
    client = ExecutionClient(host.executor, claim)
    try:
        async with host.forked(claim, run.argv, {}) as tree:
            return await _Supervisor(host, claim, client, tree, run.fence, stop_is_final).run()
    except CannotFork as error:
        return Outcome(str(error), started=False)


@dataclass
class _Supervisor:
    host: Host
    claim: Claim
    client: ExecutionClient
    tree: ProcessTree
    fence: bool
    stop_is_final: bool
    heartbeat_timeout: float = 0.0
    released: bool = False
    refusal: Answer | None = None
    too_slow: bool = False

    async def run(self) -> Outcome:
        await persistently(self.client.sign_in)
        # A resent start is no sign of life, so the lease counts from the first.
        sent_at = now()
        answer = await self.client.start(self.tree.pid)
        async with task_group() as group:
            beating = None
            if answer.accepted:
                self.heartbeat_timeout = answer.body["heartbeat_timeout"]
                self._renew(sent_at)
                beating = group.create_task(self._beat())
            else:
                self._refused(answer)
            ending = await self.tree.ended
            ended_at = datetime.now(UTC)
            await self.host.flush_log(self.claim)
            if beating is not None:
                beating.cancel()
        return await self._report(ending, ended_at, started=answer.accepted)

    async def _beat(self) -> None:
        """Goes on while the task is being stopped: the hold must last as long as any of its processes."""
        interval = heartbeat_interval(self.host.heartbeat_interval, self.heartbeat_timeout)
        patience = min(REQUEST_SECONDS, max(self.heartbeat_timeout / 3, 0.1))
        pause, late_answers = interval if self.released else 0.0, 0
        while True:
            await asyncio.sleep(pause)
            sent_at = now()
            try:
                answer = await self.client.heartbeat(patience)
            except AttemptlogError:
                pause = min(interval, RETRY_SECONDS)
                continue
            pause = sent_at + interval - now()
            if not answer.accepted:
                self._refused(answer)
                if answer.reason != "not_running":
                    return
            self._renew(sent_at)
            if not self.released and (late_answers := late_answers + 1) == _LATE_ANSWERS:
                self.too_slow = True
                self.tree.stop(0)

    def _renew(self, sent_at: float) -> None:
        """The task is let go only under a lease that is still good. The guardian checks that again."""
        lease = Lease.after(sent_at, self.heartbeat_timeout, self.host.grace)
        if not self.released and (self.refusal or now() >= lease.term_at):
            return
        if self.fence:
            self.tree.fence(lease)
        if not self.released:
            self.released = True
            self.tree.release()
            self.host.say(f"{self.claim}: started as pid {self.tree.pid}")

    def _refused(self, answer: Answer) -> None:
        if self.refusal is None:
            self.refusal = answer
            self.tree.stop(self.host.grace)
            self.host.say(f"{self.claim}: the service says to stop ({answer.reason})")

    async def _report(self, ending: Ending, ended_at: datetime, *, started: bool) -> Outcome:
        state, error = self._result(ending)
        self.host.say(f"{self.claim}: {error or 'succeeded'}")
        answer = self.refusal
        if answer is None:
            if state is None:
                return Outcome(error)
            answer = await self.client.report(state, ended_at, error)
        if not answer.accepted:
            # Also after a refused start: an earlier send of it may have been accepted, and its answer lost.
            await self.client.report("server_terminated", ended_at)
        return Outcome(error, started)

    def _result(self, ending: Ending) -> tuple[str | None, str | None]:
        """The state to report and the error. No state: the platform failed, which an executor event says."""
        if ending.cause is None:
            # The writer turns a retry past the budget into a failure.
            return ("success", None) if ending.status == 0 else ("up_for_retry", ending.describe())
        if ending.cause != "asked":
            return None, ending.describe()
        if self.refusal is not None:
            return None, f"stopped at the service's request ({self.refusal.reason})"
        if self.too_slow:
            return None, f"not started: a heartbeat_timeout of {self.heartbeat_timeout:g} s is too short to keep"
        if self.stop_is_final:
            return "failed", "interrupted: its supervisor was asked to stop"
        return None, "stopped because its worker was shut down"
