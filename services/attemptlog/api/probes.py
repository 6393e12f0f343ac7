"""The probes and metrics, which every service has and which need no token."""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from attemptlog.base.halts import halted
from attemptlog.base.metrics import exposition

Problems = Callable[[], Awaitable[list[str]]]
_ELSEWHERE = "`attemptlog status` and the log say why"


def probe_routes(problems: Problems, *, public: bool = False) -> APIRouter:
    """The reason for a halt can name any team's task, so it is left out on a `public` port, which users reach."""
    router = APIRouter(tags=["probes"])

    @router.get("/healthz")
    async def alive() -> dict[str, str]:
        return {"status": "alive"}

    @router.get("/readyz", responses={503: {"description": "Not ready; the body says why"}})
    async def ready() -> Response:
        found = await problems()
        body = {"status": "not ready" if found else "ready", "problems": found}
        if partitions := halted(_ELSEWHERE if public else None):
            body["halted"] = partitions
        return JSONResponse(body, 503 if found else 200)

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        return Response(await exposition(), media_type=CONTENT_TYPE_LATEST)

    return router


def probes_app(problems: Problems, *, starting: bool = False) -> FastAPI:
    """Only the probes. While `starting`, other paths are 503: to a worker, 404 would mean that its attempt is gone."""
    app = FastAPI(openapi_url=None)
    app.include_router(probe_routes(problems))

    async def not_yet(request: Request, error: Exception) -> Response:
        return JSONResponse({"detail": "the service is starting; see /readyz"}, 503)

    if starting:
        app.add_exception_handler(404, not_yet)
    return app
