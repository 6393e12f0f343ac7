"""Where every request under /execution/ arrives: its version, token and body are settled here, once."""

import asyncio
from functools import cached_property
from typing import Final

from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from attemptlog.api.execution import direct
from attemptlog.api.execution.caller import Caller
from attemptlog.api.execution.refusal import XCOM_REMEDY, Refusal, as_refusal, refusal
from attemptlog.api.execution.routes import CALLER
from attemptlog.api.execution.versions import NEWEST, VERSION_HEADER, choose_version
from attemptlog.api.shared.bodies import MAX_BODY_BYTES, receive_body
from attemptlog.api.shared.context import ApiContext
from attemptlog.base.errors import AttemptlogError

ROOT: Final = "/execution"
_PREFIX: Final = f"{ROOT}/"
_ATTEMPTS: Final = f"{ROOT}/task-instances/"
_DOCUMENT: Final = f"{ROOT}/openapi.json"
# Cadwyn's own page loads a script from another host, which could read the web page's token.
_REFERENCE: Final = RedirectResponse("../docs?api=execution")
_VERSION: Final = VERSION_HEADER.lower().encode()
# With a charset added, SDKs no longer recognise a refusal.
_JSON: Final = (b"content-type", b"application/json")
Headers = list[tuple[bytes, bytes]]


class ExecutionApi:
    """Passes other paths on to `others`. Without `shortcuts`, Cadwyn answers everything."""

    def __init__(self, others: ASGIApp, context: ApiContext, *, shortcuts: bool = True) -> None:
        self._others = others
        self._context = context
        self._shortcuts = shortcuts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(_PREFIX):
            await self._others(scope, receive, send)
        elif scope["path"] == f"{ROOT}/docs":
            await _REFERENCE(scope, receive, send)
        elif scope["path"] == _DOCUMENT:
            await self._document(scope, receive, send)
        else:
            await self._serve(_Exchange(scope, receive, send))

    async def _serve(self, exchange: "_Exchange") -> None:
        try:
            answer = await self._route(exchange)
        except (Refusal, AttemptlogError) as error:
            refused = as_refusal(error)
            answer = refused.status, refused.to_json()
        if answer is not None:
            await exchange.respond(*answer)

    async def _route(self, exchange: "_Exchange") -> tuple[int, bytes] | None:
        """None when a framework has responded."""
        path, headers = exchange.scope["path"], exchange.headers
        attempt, _, action = path.removeprefix(_ATTEMPTS).partition("/")
        route = exchange.scope["method"], action
        exchange.version = choose_version(headers[_VERSION].decode("latin-1")) if _VERSION in headers else NEWEST
        authorization = headers.get(b"authorization", b"").decode("latin-1")
        caller = Caller(self._context, authorization, exchange.version, starting=route == ("PATCH", "run"))
        exchange.caller = caller
        body = await exchange.read_body()
        if self._shortcuts:
            if route in direct.ROUTES and caller.is_named(attempt):
                if answer := await direct.answer(caller, route, body):
                    return answer
            elif action in ("rtif", "result") or path.startswith(f"{ROOT}/xcoms/"):
                await exchange.hand_to(self._values, body)
                return None
        await exchange.hand_to(await asyncio.shield(self._versioned), body)
        return None

    async def _document(self, scope: Scope, receive: Receive, send: Send) -> None:
        query = scope["query_string"] or b"version=" + dict(scope["headers"]).get(_VERSION, NEWEST.encode())
        headers = [header for header in scope["headers"] if header[0] != _VERSION]
        app = await asyncio.shield(self._versioned)
        await app({**scope, "root_path": ROOT, "query_string": query, "headers": headers}, receive, send)

    @cached_property
    def _values(self) -> ASGIApp:
        """Nearly every task stores values, alike in all versions, so these routes do not wait for Cadwyn."""
        from attemptlog.api.execution.values import values_app

        return values_app()

    @cached_property
    def _versioned(self) -> asyncio.Future[ASGIApp]:
        """Generating the versions takes seconds, so it happens on first need, and heartbeats go on meanwhile."""
        return asyncio.get_running_loop().run_in_executor(None, _build_versioned)


def _build_versioned() -> ASGIApp:
    from attemptlog.api.execution.versioned import versioned_app

    return versioned_app()


class _Exchange:
    """One request and its response."""

    __slots__ = ("_receive", "_send", "caller", "headers", "scope", "version")

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.version: str | None = None
        self.caller: Caller | None = None
        self._receive = receive
        self._send = send

    async def read_body(self) -> bytes:
        try:
            return await receive_body(self._receive, self.headers[b"authorization"], MAX_BODY_BYTES)
        except HTTPException as error:
            if error.status_code != 413:
                raise Refusal(error.status_code, error.detail) from None
            remedy = XCOM_REMEDY if self.scope["path"].startswith(f"{ROOT}/xcoms/") else ""
            raise refusal(413, "too_large", error.detail + remedy) from None

    async def respond(self, status: int, body: bytes) -> None:
        headers = self._common_headers()
        if body:
            headers += (_JSON, (b"content-length", b"%d" % len(body)))
        if status == 401:
            headers.append((b"www-authenticate", b"Bearer"))
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        await self._send({"type": "http.response.body", "body": body})

    async def hand_to(self, app: ASGIApp, body: bytes) -> None:
        """The body is declared JSON whatever its sender said: SDKs before 1.1.2 say nothing."""
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return unread.pop() if unread else await self._receive()

        async def send(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = [header for header in message["headers"] if header[0] != _VERSION]
                message["headers"] = own + self._common_headers()
            await self._send(message)

        headers = self.headers | dict([_JSON, (_VERSION, str(self.version).encode())])
        await app({**self.scope, "root_path": ROOT, "headers": [*headers.items()], CALLER: self.caller}, receive, send)

    def _common_headers(self) -> Headers:
        headers = [] if self.version is None else [(_VERSION, self.version.encode())]
        if correlation := self.headers.get(b"correlation-id"):
            headers.append((b"correlation-id", correlation))
        if self.caller is not None and self.caller.refreshed_token is not None:
            headers.append((b"refreshed-api-token", self.caller.refreshed_token.encode()))
        return headers
