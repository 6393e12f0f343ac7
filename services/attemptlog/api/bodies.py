"""Reading request bodies within a limit."""

from fastapi import HTTPException, Request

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
