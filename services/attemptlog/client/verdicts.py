"""Telling the API's own answer, which is a verdict, from that of a proxy, which is an outage."""

from typing import Any

import httpx

from attemptlog.base.errors import AttemptlogError, BadInput, NotAllowed, NotFound, Unavailable
from attemptlog.base.marker import MARKER

_ERRORS: dict[int, type[AttemptlogError]] = {401: NotAllowed, 403: NotAllowed, 404: NotFound, 410: NotFound}
_UNMARKED_REFUSALS = frozenset({400, 401, 403, 404, 409, 410, 413, 422})
# What FastAPI says of a path that it does not serve, whichever program it is part of.
_NO_ROUTE = "Not Found"


async def require_verdict(http: httpx.AsyncClient, response: httpx.Response) -> None:
    """Raises Unavailable unless the API at the base URL of `http` accepted or refused the request itself."""
    if response.is_server_error:
        raise Unavailable(_detail(response) or _summary(response))
    if MARKER not in response.headers and not (_has_our_shape(response) and await _marks_nothing(http)):
        advice = "check ATTEMPTLOG_URL, any proxy in front of the API, and that the service is up to date"
        raise Unavailable(f"{_summary(response)}, but the answer is not attemptlog's; {advice}")


def refusal_in(response: httpx.Response) -> AttemptlogError:
    """The error for a verdict that is no success."""
    problem = _detail(response) or _summary(response)
    if problem == _NO_ROUTE:
        problem = f"the API has no route {response.url.path}; check ATTEMPTLOG_URL, and that the service is up to date"
    return _ERRORS.get(response.status_code, BadInput)(problem)


def _has_our_shape(response: httpx.Response) -> bool:
    if response.is_success:
        return response.status_code == 204 or isinstance(_json(response), dict | list)
    return response.status_code in _UNMARKED_REFUSALS and _detail(response) not in (None, _NO_ROUTE)


async def _marks_nothing(http: httpx.AsyncClient) -> bool:
    """Whether the API answers now, and is a release from before the marker, as it may be during an upgrade."""
    try:
        probe = await http.get("/healthz")
    except httpx.RequestError:
        return False
    return MARKER not in probe.headers and _json(probe) == {"status": "alive"}


def _json(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        return None


def _detail(response: httpx.Response) -> str | None:
    try:
        detail = _json(response)["detail"]
        if isinstance(detail, list):
            return "; ".join(f"{_field(problem['loc'])}: {problem['msg']}" for problem in detail)
        return str(detail)
    except (LookupError, TypeError):
        return None


def _field(location: list[Any]) -> str:
    return next((part for part in reversed(location) if isinstance(part, str)), "body")


def _summary(response: httpx.Response) -> str:
    url = response.url.copy_with(query=None, userinfo=b"")
    return f"{url} answered {response.status_code} {response.reason_phrase}".rstrip()
