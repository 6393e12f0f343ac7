"""Assembling the API."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp

from attemptlog.api.execution import with_execution_api
from attemptlog.api.probes import probe_routes
from attemptlog.api.schemas import openapi_components
from attemptlog.api.shared.context import ApiContext
from attemptlog.api.shared.marking import with_marked_answers
from attemptlog.api.v1 import (
    attempt_tokens,
    commands,
    decision_search,
    dispatches,
    executors,
    heartbeats,
    locks,
    logs,
    pending,
    results,
    short_logs,
    stops,
    tasks,
    workers,
    workloads,
)
from attemptlog.api.v1 import claimable as claims
from attemptlog.api.v1.stop_news import StopNews
from attemptlog.api.web import add_web_page
from attemptlog.base.errors import AttemptlogError, BadInput, NotFound

_STATUS: dict[type[Exception], int] = {BadInput: 400, NotFound: 404}
_COMMON_RESPONSES: dict[int | str, dict[str, Any]] = {
    401: {"description": "No valid token"},
    403: {"description": "The token's scope does not allow this"},
    503: {"description": "Overloaded, or no answer in time. A command's outcome is unknown: send it again"},
}


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            super().openapi()["components"]["schemas"].update(openapi_components())
        return super().openapi()


def create_app(context: ApiContext) -> ASGIApp:
    app = _Api(title="attemptlog", version=version("attemptlog"), docs_url=None, redoc_url=None)
    app.state.context = context
    app.state.stop_news = StopNews(context.gateway)
    app.add_exception_handler(AttemptlogError, error_response)
    app.include_router(probe_routes(context.problems, public=True))
    for routes in (
        commands,
        tasks,
        decision_search,
        results,
        logs,
        short_logs,
        locks,
        claims,
        pending,
        executors,
        workers,
        attempt_tokens,
        heartbeats,
        stops,
        dispatches,
        workloads,
    ):
        app.include_router(routes.router, responses=_COMMON_RESPONSES)
    add_web_page(app, context)
    return with_marked_answers(with_execution_api(app, context))


async def error_response(request: Request, error: Exception) -> JSONResponse:
    """Whatever is not the caller's fault is 503, which every client knows to send again."""
    return JSONResponse({"detail": str(error)}, _STATUS.get(type(error), 503))
