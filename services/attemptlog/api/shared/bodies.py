"""Reading request bodies within a limit."""

from typing import Any, TypeVar

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError

Model = TypeVar("Model", bound=BaseModel)
MAX_BODY_BYTES = 2 * 1024 * 1024


async def read_body(request: Request, limit: int = MAX_BODY_BYTES) -> bytes:
    """Refuses a long body as soon as that is known, without holding it."""
    declared = request.headers.get("content-length", "")
    too_long = HTTPException(413, f"the body is over the limit of {limit} bytes")
    if declared.isdecimal() and int(declared) > limit:
        raise too_long
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_long
    return bytes(body)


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
        "responses": {413: {"description": "The body is over its limit"}, 422: {"description": "A field is malformed"}},
    }
