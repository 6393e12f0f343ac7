"""The probes and metrics, which every service has and which need no token."""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest


def probe_routes(problems: Callable[[], Awaitable[list[str]]]) -> APIRouter:
    router = APIRouter(tags=["probes"])

    @router.get("/healthz")
    async def alive() -> dict[str, str]:
        return {"status": "alive"}

    @router.get("/readyz", responses={503: {"description": "Not ready; the body says why"}})
    async def ready() -> Response:
        found = await problems()
        return JSONResponse({"status": "not ready" if found else "ready", "problems": found}, 503 if found else 200)

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    return router
