"""XComs and rendered fields. Writes are commands; reads wait for the tables to show every decision so far."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Final, TypeVar

import msgspec
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from attemptlog.api.execution.caller import Caller
from attemptlog.api.execution.refusal import XCOM_REMEDY, Refusal, not_supported, refusal
from attemptlog.api.execution.routes import AnyAttempt, EncodedJson, ThisAttempt, answer_errors
from attemptlog.api.shared.spool import Spool
from attemptlog.tables.database import reading
from attemptlog_events import limits
from attemptlog_events.fields import MapIndex, Name, Payload
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import ValueKind
from attemptlog_projections import values

T = TypeVar("T")

_XCOM: Final = "/xcoms/{dag_id}/{run_id}/{task_id}/{key:path}"
ANY_JSON: Final[dict[str, Any]] = {"requestBody": {"content": {"application/json": {"schema": {}}}}}
_PAYLOAD: Final[TypeAdapter[Any]] = TypeAdapter(Payload)
_NAMES: Final = TypeAdapter(dict[str, Name])

router = APIRouter()


def values_app() -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.include_router(router)
    answer_errors(app)
    return app


@dataclass(frozen=True)
class _Place:
    """An XCom's name. Without a map index it stands for the XComs of all of a mapped task's instances."""

    task: Task
    key: str


async def _place(
    caller: AnyAttempt, dag_id: str, run_id: str, task_id: str, key: str, map_index: MapIndex = -1
) -> _Place:
    # SDKs do not escape a slash in a run id. The caller's own run is the one that can still be recognised.
    own_run, path = (await caller.task()).run_id, f"{run_id}/{task_id}/{key}"
    if "/" in own_run and path.startswith(f"{own_run}/"):
        run_id = own_run
        task_id, _, key = path.removeprefix(f"{own_run}/").partition("/")
    _checked(_NAMES, {"dag_id": dag_id, "run_id": run_id, "task_id": task_id, "key": key})
    return _Place(Task(dag_id, run_id, task_id, map_index), key)


async def _readable(
    caller: AnyAttempt,
    place: Annotated[_Place, Depends(_place)],
    include_prior_dates: Annotated[bool, Query(description="Not supported")] = False,
    previous_iteration: Annotated[bool, Query(description="Not supported")] = False,
) -> _Place:
    if include_prior_dates or previous_iteration:
        # Not 404, which a worker would read as None.
        raise not_supported("include_prior_dates" if include_prior_dates else "previous_iteration", 400)
    if not await _may_read(caller, place.task):
        raise Refusal(403, f"the token is limited to {caller.reach}, so it cannot read the XComs of {place.task}")
    return place


async def _may_read(caller: Caller, task: Task) -> bool:
    if not (has_dag := caller.reach.has_dag(task.dag_id)) or not caller.reach.queues:
        return has_dag
    await caller.context.catch_up()
    async with reading(caller.context.engine) as connection:
        return await values.has_instance_within(connection, task, caller.reach)


async def _writable(caller: AnyAttempt, place: Annotated[_Place, Depends(_place)]) -> _Place:
    if place.task != (own := await caller.task()):
        raise Refusal(403, f"the token may change only the XComs of {own}, not those of {place.task}")
    return place


Readable = Annotated[_Place, Depends(_readable)]
Writable = Annotated[_Place, Depends(_writable)]


@router.put("/task-instances/{attempt_id}/rtif", status_code=201, openapi_extra=ANY_JSON)
async def put_rendered_fields(caller: ThisAttempt, request: Request) -> Response:
    return await store(caller, "rendered", "fields", await request.body())


@router.put("/task-instances/{attempt_id}/result", status_code=201, openapi_extra=ANY_JSON)
async def put_result(caller: ThisAttempt, request: Request) -> Response:
    """attemptlog's own: keeps the body as the try's result, which GET /v1/result shows."""
    return await store(caller, "result", "result", await request.body())


@router.post(_XCOM, status_code=201, openapi_extra=ANY_JSON)
async def put_xcom(caller: AnyAttempt, place: Writable, request: Request) -> Response:
    """Stores the body with the caller's attempt, replacing what it stored under that key before."""
    return await store(caller, "xcom", place.key, await request.body())


@router.delete(_XCOM)
async def delete_xcom(caller: AnyAttempt, place: Writable) -> Response:
    await caller.send({"type": "delete-value", "kind": "xcom", "key": place.key})
    return EncodedJson('{"message":"deleted"}')


@router.get(_XCOM + "/slice")
async def get_xcom_slice(
    caller: AnyAttempt, place: Readable, start: int | None = None, stop: int | None = None, step: int | None = None
) -> Response:
    """A Python slice of the values, in the order of their map indexes."""
    if step == 0:
        raise refusal(422, "invalid", "step: must not be 0")
    spool = Spool()
    return spool.response(await _sequence(caller, place, slice(start, stop, step), lambda it: spool.add(it.encode())))


@router.get(_XCOM + "/item/{offset}")
async def get_xcom_item(caller: AnyAttempt, place: Readable, offset: int) -> Response:
    """One of the values, in the order of their map indexes. A negative offset counts from the end."""
    if not (found := await _sequence(caller, place, slice(offset, offset + 1 or None), str)):
        raise refusal(404, "not_found", f"{place.task} has no XCom {place.key!r} at offset {offset}")
    return EncodedJson(found[0])


@router.head(_XCOM)
async def count_xcoms(caller: AnyAttempt, place: Readable) -> Response:
    """Answers with `Content-Range: map_indexes COUNT`."""
    await caller.context.catch_up()
    async with reading(caller.context.engine) as connection:
        indexes = await values.xcom_indexes(connection, place.task, place.key, caller.reach)
    return Response(headers={"Content-Range": f"map_indexes {len(indexes)}"})


@router.get(_XCOM)
async def get_xcom(caller: AnyAttempt, place: Readable) -> Response:
    """The value that the task's live attempt stored."""
    task = place.task
    await caller.context.catch_up(task)
    async with reading(caller.context.engine) as connection:
        found = [value async for _, value in values.xcoms(connection, task, place.key, [task.map_index], caller.reach)]
    if not found:
        raise refusal(404, "not_found", f"{task} has no XCom {place.key!r}")
    return EncodedJson(msgspec.json.encode({"key": place.key, "value": msgspec.Raw(found[0])}))


async def store(caller: Caller, kind: ValueKind, key: str, body: bytes) -> Response:
    try:
        # An empty body is how an SDK sends None.
        value = from_json(body) if body else None
    except ValueError as error:
        raise refusal(422, "invalid", f"the body is not JSON: {error}") from None
    is_large_xcom = kind == "xcom" and len(body) > limits.PAYLOAD_BYTES
    _checked(_PAYLOAD, value, XCOM_REMEDY if is_large_xcom else "")
    await caller.send({"type": "put-value", "kind": kind, "key": key, "value": value})
    return EncodedJson('{"message":"stored"}', 201)


async def _sequence(caller: Caller, place: _Place, wanted: slice, keep: Callable[[str], T]) -> list[T]:
    # A mapped task's instances lie in every partition.
    await caller.context.catch_up()
    async with reading(caller.context.engine) as connection:
        indexes = (await values.xcom_indexes(connection, place.task, place.key, caller.reach))[wanted]
        found = values.xcoms(connection, place.task, place.key, indexes, caller.reach)
        kept = {index: keep(value) async for index, value in found}
    return [kept[index] for index in indexes if index in kept]


def _checked(adapter: TypeAdapter[Any], value: object, remedy: str = "") -> None:
    try:
        adapter.validate_python(value)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        field = problem["loc"][0] if problem["loc"] else "value"
        raise refusal(422, "invalid", f"{field}: {problem['msg'].removeprefix('Value error, ')}{remedy}") from None
