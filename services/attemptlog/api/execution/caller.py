"""The attempt behind a request: what its token allows, and sending commands in its name."""

import time
from typing import Final
from uuid import UUID

import msgspec

from attemptlog.api.execution.refusal import Refusal, refusal
from attemptlog.api.execution.versions import GONE_SINCE
from attemptlog.api.shared.context import ApiContext
from attemptlog.base.errors import NotAllowed
from attemptlog.base.tokens import ATTEMPT_LIFETIME, AttemptGrant
from attemptlog.log.interface import Message
from attemptlog.tables.database import reading
from attemptlog_events import limits
from attemptlog_events.reach import Reach
from attemptlog_events.records import Decision
from attemptlog_events.state import TaskState
from attemptlog_events.task import Task
from attemptlog_projections.queries import find_attempt, get_task

_encode: Final = msgspec.json.Encoder().encode
_UNDER_WAY: Final = frozenset({"queued", "running", "restarting"})
_REFRESH_SECONDS: Final = 30
_REFRESH_SHARE: Final = 0.2


class Caller:
    __slots__ = ("_grant", "_task", "context", "refreshed_token", "version")

    def __init__(self, context: ApiContext, authorization: str, version: str, *, starting: bool) -> None:
        self.context = context
        self.version = version
        self.refreshed_token: str | None = None
        self._grant = _grant(context, authorization, starting)
        self._task = self._grant.task

    @property
    def reach(self) -> Reach:
        return self._grant.reach

    def is_named(self, spelling: str) -> bool:
        return spelling == str(self._grant.attempt_id)

    def must_be(self, attempt_id: UUID) -> None:
        if attempt_id != self._grant.attempt_id:
            raise Refusal(403, f"the token is for the attempt {self._grant.attempt_id}, not {attempt_id}")

    async def task(self) -> Task:
        if self._task is None:
            self._task = await self.context.task_of(self._grant.attempt_id)
        if self._task is None:
            raise refusal(404, "not_found", f"no task has the attempt {self._grant.attempt_id}")
        return self._task

    async def live_row(self) -> TaskState:
        """For reads, which the writer does not decide. Refuses an attempt that is not its task's live one."""
        task, attempt_id = await self.task(), self._grant.attempt_id
        await self.context.catch_up(task)
        async with reading(self.context.engine) as connection:
            live = await get_task(connection, task)
            if live is not None and live.attempt_id == attempt_id:
                return live
            found = await find_attempt(connection, attempt_id)
        archived = found is not None and found[0] == task
        raise self._absent(f"attempt {attempt_id} is not the live attempt of {task}", archived=archived)

    async def send(self, command: dict[str, object]) -> Decision:
        """Guards the command with the token's attempt and dispatch. Raises Refusal if the writer rejects it."""
        grant, task = self._grant, self._task or await self.task()
        command["task"], command["attempt_id"] = task, grant.attempt_id
        if grant.dispatch is not None:
            command["dispatch"] = grant.dispatch
        if grant.actor is not None:
            command["actor"] = grant.actor
        value = _encode(command)
        if len(value) > limits.COMMAND_BYTES:
            raise refusal(413, "too_large", f"the request makes a command of over {limits.COMMAND_BYTES} bytes")
        # Before the decision, so that a token outlives an outage of the writer.
        if grant.scope == "execution" and _expires_soon(grant):
            self._refresh(grant.dispatch)
        [decision] = await self.context.gateway.decide_all([Message(value, task.key.encode())])
        if self.refreshed_token is not None and not _was_under_way(grant, decision):
            self.refreshed_token = None
        if not decision.accepted:
            raise self._refusal(decision)
        return decision

    def started(self, dispatch: int) -> None:
        """From here on the worker has a token that names its task and dispatch, whichever it came with."""
        grant = self._grant
        if grant.scope != "execution" or grant.task is None or grant.dispatch is None:
            self._refresh(dispatch)

    def _refresh(self, dispatch: int | None) -> None:
        grant = self._grant
        lifetime = max(grant.expires - grant.issued if grant.scope == "execution" else 0, ATTEMPT_LIFETIME)
        self.refreshed_token = self.context.tokens.mint_for_attempt(
            grant.attempt_id, self._task, dispatch, lifetime, using=grant
        )

    def _refusal(self, decision: Decision) -> Refusal:
        if decision.reason == "invalid":
            return refusal(422, "invalid", decision.message)
        if decision.reason in ("archived", "not_found") or decision.live is None:
            return self._absent(decision.message, archived=decision.reason == "archived")
        state = {"current_state" if decision.type == "heartbeat" else "previous_state": decision.live.state}
        return refusal(409, str(decision.reason), decision.message, **state)

    def _absent(self, message: str | None, *, archived: bool) -> Refusal:
        """Every SDK stops its task on 404, but old ones carry on after a 410."""
        return refusal(410 if archived and self.version >= GONE_SINCE else 404, "not_found", message)


def _grant(context: ApiContext, authorization: str, starting: bool) -> AttemptGrant:
    scheme, _, token = authorization.partition(" ")
    if not token or scheme.lower() != "bearer":
        raise Refusal(401, "this route needs an attempt's token: Authorization: Bearer <token>")
    try:
        holder = context.tokens.verify(token)
    except NotAllowed as error:
        raise Refusal(403, str(error)) from None
    if not isinstance(holder, AttemptGrant):
        raise Refusal(403, "this route needs an attempt's token; POST /v1/attempt-tokens mints one")
    if holder.scope != "execution" and not (starting and holder.scope == "workload"):
        raise Refusal(403, f"a token with the scope {holder.scope!r} may not use this route")
    return holder


def _expires_soon(grant: AttemptGrant) -> bool:
    return grant.expires - time.time() <= max(_REFRESH_SECONDS, (grant.expires - grant.issued) * _REFRESH_SHARE)


def _was_under_way(grant: AttemptGrant, decision: Decision) -> bool:
    """Otherwise the token is left to expire. A heartbeat or a report has events only if the attempt was held."""
    if decision.type in ("heartbeat", "finish") and decision.events:
        return True
    if (live := decision.live) is None:
        return False
    return live.attempt_id == grant.attempt_id and grant.dispatch in (None, live.dispatch) and live.state in _UNDER_WAY
