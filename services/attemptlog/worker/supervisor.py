"""Running a command as one attempt: start, heartbeats, fencing, and the report once its processes are reaped."""

import asyncio
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from attemptlog.base.aio import task_group
from attemptlog.base.errors import BadInput
from attemptlog.client.lease import Lease
from attemptlog.client.pace import Pace
from attemptlog.client.runs import Run
from attemptlog.worker.claims import Claim, Outcome
from attemptlog.worker.ending import Ending
from attemptlog.worker.execution_client import Answer, ExecutionClient
from attemptlog.worker.guardian import now
from attemptlog.worker.host import Host
from attemptlog.worker.process_tree import CannotFork, ProcessTree, StartGuardian
from attemptlog.worker.result_file import read_result, result_file

_LATE_ANSWERS = 4
_PAUSE_WITHOUT_PROCESSES = 3


async def supervise(
    host: Host, claim: Claim, run: Run, *, stop_is_final: bool = False, start_guardian: StartGuardian | None = None
) -> Outcome:
    """Returns when no process of the attempt is left. With `stop_is_final`, a shutdown fails the task for good."""
    client, pace = ExecutionClient(host.executor, claim), Pace(host.heartbeat_interval)
    try:
        # Watched from before the start, since news of a stop can overtake the answer to that.
        with result_file() as result, host.heartbeats.stops.watching(claim.attempt_id, claim.dispatch, pace):
            variables = run.env | ({} if result is None else {"ATTEMPTLOG_RESULT_FILE": str(result)})
            async with host.forked(claim, run.argv, variables, cwd=run.cwd, start_guardian=start_guardian) as tree:
                return await _Supervisor(host, claim, client, pace, tree, run, result, stop_is_final).supervise()
    except CannotFork as error:
        # Keeps the slot a while, or a machine that is out of processes would claim and fail one task after another.
        await asyncio.sleep(_PAUSE_WITHOUT_PROCESSES)
        return Outcome(str(error), started=False)


@dataclass
class _Supervisor:
    host: Host
    claim: Claim
    client: ExecutionClient
    pace: Pace
    tree: ProcessTree
    run: Run
    result_file: Path | None
    stop_is_final: bool
    tokens: dict[str, str] = field(default_factory=dict)
    released: bool = False
    awaits_slot: bool = False
    refusal: Answer | None = None
    too_slow: bool = False

    async def supervise(self) -> Outcome:
        lending = self.host.slots.lend_soon(self.claim)
        await self.client.sign_in()
        # A resent start is no sign of life, so the lease counts from the first.
        sent_at = now()
        answer = await self.client.start(self.tree.pid)
        lending.cancel()
        async with task_group() as group:
            beating = None
            if answer.accepted:
                self._begin(answer.body, sent_at)
                beating = group.create_task(self._beat())
            else:
                self._refused(answer)
            ending = await self.tree.ended
            ended_at = datetime.now(UTC)
            state, error = self._verdict(ending)
            result, problem = self._result()
            await self.host.end_log(self.claim, ending.remarks(error) + problem)
            if beating is not None:
                beating.cancel()
        # Whether a workload succeeded is for Airflow to say.
        went_well = "succeeded" if self.run.workload is None else "ended"
        self.host.say(f"{self.claim}: {'; '.join([error or went_well, *ending.remarks(None), *problem])}")
        error = "; ".join(filter(None, [error, *problem])) or None
        if result is not None and not (stored := await self.client.store_result(result)).accepted:
            self.host.say(f"{self.claim}: its result was not kept ({stored.reason})")
        if ending.cause == "timed_out" and self.refusal is None:
            # So that the writer, too, sees the time run out, and records that as the cause.
            self.refusal = None if (last := await self.client.last_heartbeat()).accepted else last
        reported = await self._report(state, error, ended_at)
        awaited_for = 0 if reported else self.client.heartbeat_timeout
        return Outcome(error, answer.accepted, ending.exit_status if self.released else None, awaited_for, reported)

    def _begin(self, context: dict[str, Any], sent_at: float) -> None:
        self.tokens = {"ATTEMPTLOG_FENCING_TOKEN": str(context["fencing_token"])}
        if context["lock_tokens"]:
            self.tokens["ATTEMPTLOG_LOCK_TOKENS"] = json.dumps(context["lock_tokens"])
        if context["run_timeout"] is not None:
            self.tree.limit(context["run_timeout"])
        self.pace.started(sent_at, self.client.heartbeat_timeout)
        self._renew(sent_at)

    async def _beat(self) -> None:
        """Goes on while the task is being stopped: the hold must last as long as any of its processes."""
        late_answers = 0
        if not self.released:
            self.pace.hurry()
        while True:
            # Each heartbeat is a chance to let the task go.
            self.pace.is_eager = not self.released
            sent_at, answer = await self.host.heartbeats.send_next(self.client, self.pace)
            if not answer.accepted:
                self._refused(answer)
                if answer.reason != "not_running":
                    return
            self._renew(sent_at)
            late_answers = 0 if self.released or self.awaits_slot else late_answers + 1
            if late_answers == _LATE_ANSWERS:
                self.too_slow = True
                self.tree.stop(0)

    def _renew(self, sent_at: float) -> None:
        """The task is let go only in a slot, and under a lease that is still good, which the guardian checks again."""
        lease = Lease.after(sent_at, self.client.heartbeat_timeout, self.host.grace)
        if not self.released:
            self.awaits_slot = not self.host.slots.take(self.claim)
            if self.refusal or self.awaits_slot or now() >= lease.term_at:
                return
        if self.run.fence:
            self.tree.fence(lease)
        if not self.released:
            self.released = True
            self.tree.release(self.tokens)
            self.host.say(f"{self.claim}: started as pid {self.tree.pid}")

    def _refused(self, answer: Answer) -> None:
        self.pace.expects_refusal = True
        if self.refusal is None:
            self.refusal = answer
            self.tree.stop(self.host.grace)
            self.host.say(f"{self.claim}: the service says to stop ({answer.reason})")

    def _result(self) -> tuple[bytes | None, list[str]]:
        """A result that cannot be kept changes no outcome: the work is done, and a retry would repeat it."""
        if self.result_file is None:
            return None, ["it had no ATTEMPTLOG_RESULT_FILE, because the worker cannot make a temporary folder"]
        try:
            return read_result(self.result_file, self.host.masker().mask), []
        except BadInput as problem:
            return None, [str(problem)]

    async def _report(self, state: str | None, error: str | None, ended_at: datetime) -> bool:
        """Whether the service now knows that the processes have gone."""
        if self.refusal is None:
            if state is None:
                return False
            if (await self.client.report(state, ended_at, error)).accepted:
                return True
        # Also after a refused start: an earlier send of it may have been accepted, and its answer lost.
        return (await self.client.report("server_terminated", ended_at)).accepted

    def _verdict(self, ending: Ending) -> tuple[str | None, str | None]:
        """The state to report and the error. No state: the platform failed, which an executor event says."""
        if ending.cause is None and ending.status == 0:
            return "success", None
        if ending.cause is None and ending.exit_status in self.run.final_exit_codes:
            return "failed", f"{ending.describe()}, which is not retried"
        if ending.cause in (None, "timed_out"):
            # The writer turns a retry past the budget into a failure.
            return "up_for_retry", ending.describe()
        if ending.cause != "asked":
            return None, ending.describe()
        if self.refusal is not None:
            return None, f"stopped at the service's request ({self.refusal.message})"
        if self.too_slow:
            timeout = self.client.heartbeat_timeout
            return None, f"not started: a heartbeat_timeout of {timeout:g} s is too short to keep"
        if self.stop_is_final:
            return "failed", "interrupted: its supervisor was asked to stop"
        return None, "stopped because its worker was shut down"
