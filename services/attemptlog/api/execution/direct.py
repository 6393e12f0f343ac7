"""The short way through the three hot routes: one validation and no framework.

It takes only requests that are well formed in their version, and leaves it to Cadwyn to explain the others.
"""

from collections.abc import Awaitable, Callable
from typing import Any, Final

import msgspec
from pydantic import BaseModel, ValidationError

from attemptlog.api.execution import lifecycle
from attemptlog.api.execution.caller import Caller
from attemptlog.api.execution.models import HeartbeatRequest, RunRequest, StateReport
from attemptlog.api.execution.versions import changes_after

Handler = Callable[[Caller, Any], Awaitable[dict[str, Any] | None]]
ROUTES: Final[dict[tuple[str, str], tuple[type[BaseModel], Handler]]] = {
    ("PATCH", "run"): (RunRequest, lifecycle.run),
    ("PUT", "heartbeat"): (HeartbeatRequest, lifecycle.heartbeat),
    ("PATCH", "state"): (StateReport, lifecycle.report_state),
}
_encode: Final = msgspec.json.Encoder().encode


async def answer(caller: Caller, route: tuple[str, str], body: bytes) -> tuple[int, bytes] | None:
    """The status and the body, or None if the request is not one for this path. Then nothing was sent."""
    model, handler = ROUTES[route]
    try:
        request = model.model_validate_json(body)
    except ValidationError:
        return None
    later = changes_after(caller.version)
    if type(request) is StateReport:
        for change in later:
            if request.state in change.states or not request.model_fields_set.isdisjoint(change.report_fields):
                return None
    elif type(request) is RunRequest and any(request.model_fields_set.intersection(it.run_fields) for it in later):
        return None
    if (response := await handler(caller, request)) is None:
        return 204, b""
    for change in later:
        change.undo(response)
    return 200, _encode(response)
