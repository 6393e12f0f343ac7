"""What the FastAPI and Cadwyn routes share."""

from typing import Annotated
from uuid import UUID

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException

from attemptlog.api.execution.caller import Caller
from attemptlog.api.execution.refusal import Refusal, as_refusal, malformed, not_supported
from attemptlog.base.errors import AttemptlogError

CALLER = "attemptlog.caller"


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope[CALLER]
    return caller


AnyAttempt = Annotated[Caller, Depends(_caller)]


async def _caller_in_path(attempt_id: UUID, caller: AnyAttempt) -> Caller:
    caller.must_be(attempt_id)
    return caller


ThisAttempt = Annotated[Caller, Depends(_caller_in_path)]


class EncodedJson(JSONResponse):
    """JSON that is text already. Cadwyn would encode the body of a plain Response a second time."""

    def render(self, content: bytes | str) -> bytes:
        return content.encode() if isinstance(content, str) else content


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
    return EncodedJson(refused.to_json(), refused.status)
