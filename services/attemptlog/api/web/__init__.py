"""The web page: static files, which hold no data, and the routes under /ui that only the page calls."""

from pathlib import Path

from fastapi import APIRouter, FastAPI
from fastapi.responses import FileResponse
from starlette.staticfiles import StaticFiles

from attemptlog.api.shared.context import ApiContext
from attemptlog.api.web import decision_types, overview, queues, task_list, task_page
from attemptlog.api.web.protection import BrowserProtection
from attemptlog.api.web.throughput import Throughput

_STATIC = Path(__file__).with_name("static")
_shells = APIRouter()


@_shells.get("/")
async def page() -> FileResponse:
    return FileResponse(_STATIC / "index.html")


@_shells.get("/docs")
async def api_reference() -> FileResponse:
    """In place of Swagger UI, whose script comes from another host and could read the page's token."""
    return FileResponse(_STATIC / "docs.html")


def add_web_page(app: FastAPI, context: ApiContext) -> None:
    app.state.throughput = throughput = Throughput()
    context.gateway.listeners.append(throughput.count)
    app.include_router(_shells, include_in_schema=False)
    for routes in (decision_types, overview, queues, task_list, task_page):
        app.include_router(routes.router, prefix="/ui", include_in_schema=False)
    app.mount("/ui/static", StaticFiles(directory=_STATIC))
    app.add_middleware(BrowserProtection)
