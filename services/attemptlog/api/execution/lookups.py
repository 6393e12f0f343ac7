"""The other calls that an ordinary task makes."""

from datetime import datetime
from typing import Any

from fastapi import APIRouter, Request, Response

from attemptlog.api.execution.refusal import refusal
from attemptlog.api.execution.routes import AnyAttempt, ThisAttempt
from attemptlog.api.execution.values import ANY_JSON, store

router = APIRouter()


@router.get("/task-reschedules/{attempt_id}/start_date")
async def first_start_date(caller: ThisAttempt) -> datetime | None:
    """When a rescheduled attempt first started, from which a sensor counts its timeout. Otherwise null."""
    live = await caller.live_row()
    return live.start_date if live.reschedule_count else None


@router.patch("/task-instances/{attempt_id}/rendered-map-index", status_code=204, openapi_extra=ANY_JSON)
async def put_rendered_map_index(caller: ThisAttempt, request: Request) -> Response:
    await store(caller, "rendered", "map_index", await request.body())
    return Response(status_code=204)


@router.get("/task-instances/{attempt_id}/validate-inlets-and-outlets")
async def inactive_assets(caller: ThisAttempt) -> dict[str, list[Any]]:
    """attemptlog tracks no assets, so none is inactive."""
    return {"inactive_assets": []}


@router.get("/task-instances/{attempt_id}/previous-successful-dagrun")
async def previous_successful_dag_run(caller: ThisAttempt) -> dict[str, Any]:
    """attemptlog has no Dag runs, so there is no previous one."""
    return {}


@router.get("/variables/{key:path}", status_code=404)
async def get_variable(caller: AnyAttempt, key: str) -> None:
    raise refusal(404, "not_found", f"attemptlog stores no variables; put {key!r} in the worker's secrets backend")


@router.get("/connections/{key:path}", status_code=404)
async def get_connection(caller: AnyAttempt, key: str) -> None:
    raise refusal(404, "not_found", f"attemptlog stores no connections; put {key!r} in the worker's secrets backend")
