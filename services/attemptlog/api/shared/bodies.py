"""Reading request bodies within a limit."""

import asyncio
from collections import Counter
from typing import Any, TypeVar

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.types import Receive

from attemptlog.base.errors import Unavailable

Model = TypeVar("Model", bound=BaseModel)
MAX_BODY_BYTES = 2 * 1024 * 1024
# How much may be arriving at once, with one token and in all. A small body, such as a heartbeat's, is always let in.
_ARRIVING_PER_TOKEN = 32 * 1024 * 1024
_ARRIVING_IN_ALL = 128 * 1024 * 1024
_SMALL_BODY = 16 * 1024
_BODY_SECONDS = 60

_arriving: Counter[bytes | None] = Counter()


async def receive_body(receive: Receive, authorization: bytes, limit: int) -> bytes:
    """Raises HTTPException if it is too long or is cut off, and Unavailable if it is too slow or one of too many."""
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while (message := await receive())["type"] == "http.request":
                body += (part := message.get("body", b""))
                _count(authorization, len(part))
                if len(body) > limit:
                    raise _too_long(limit)
                if not message.get("more_body"):
                    return bytes(body)
                is_crowded = _arriving[authorization] > _ARRIVING_PER_TOKEN or _arriving[None] > _ARRIVING_IN_ALL
                if is_crowded and len(body) > _SMALL_BODY:
                    raise Unavailable("too many large requests are arriving at once; nothing was done")
    except TimeoutError:
        raise Unavailable(f"the body did not arrive within {_BODY_SECONDS:g} s; nothing was done") from None
    finally:
        _count(authorization, -len(body))
    raise HTTPException(400, "the connection closed before the body ended")


async def read_body(request: Request, limit: int = MAX_BODY_BYTES) -> bytes:
    """Refuses a long body as soon as that is known, without holding it."""
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise _too_long(limit)
    return await receive_body(request.receive, request.headers.get("authorization", "").encode(), limit)


def _count(authorization: bytes, size: int) -> None:
    for key in (authorization, None):
        _arriving[key] += size
        if not _arriving[key]:
            del _arriving[key]


def _too_long(limit: int) -> HTTPException:
    return HTTPException(413, f"the body is over the limit of {limit} bytes")


async def read_model(request: Request, model: type[Model]) -> Model:
    """FastAPI's own reading has no limit, and comes before the token is checked."""
    try:
        return model.model_validate_json(await read_body(request))
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False, include_context=False)
        raise RequestValidationError(problems) from None


def documented_body(schema: dict[str, Any]) -> dict[str, Any]:
    """The arguments that describe a route which calls `read_model`."""
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}},
        "responses": {
            400: {"description": "The fields make no sense"},
            413: {"description": "The body is over its limit"},
            422: {"description": "A field is malformed"},
        },
    }
