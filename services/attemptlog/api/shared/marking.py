"""Marking the API's answers as its own."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from attemptlog.base.marker import MARKER

_HEADER = (MARKER.encode(), b"1")


def with_marked_answers(app: ASGIApp) -> ASGIApp:
    async def marked(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), _HEADER]
            await send(message)

        await app(scope, receive, send_marked)

    return marked
