"""What the FastAPI and Cadwyn routes share."""

from typing import Annotated
from uuid import UUID

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from attemptlog.errors import AttemptlogError
from attemptlog.execution.caller import Caller
from attemptlog.execution.refusal import Refusal, as_refusal, malformed, not_supported

CALLER = "attemptlog.caller"


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope[CALLER]
    return caller


AnyAttempt = Annotated[Caller, Depends(_caller)]


async def _caller_in_path(attempt_id: UUID, caller: AnyAttempt) -> Caller:
    caller.must_be(attempt_id)
    return caller


ThisAttempt = Annotated[Caller, Depends(_caller_in_path)]


def json_response(content: bytes | str, status: int = 200) -> Response:
    return Response(content, status, media_type="application/json")


def answer_errors(app: FastAPI) -> None:
    for kind in (Refusal, AttemptlogError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _error_response)


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = malformed(error.errors())
    elif isinstance(error, HTTPException):
        unknown = error.status_code in (404, 405) and CALLER in request.scope
        what = f"{request.method} {request.scope['path']}"
        error = not_supported(what) if unknown else Refusal(error.status_code, error.detail)
    refused = as_refusal(error)
    return json_response(refused.to_json(), refused.status)
