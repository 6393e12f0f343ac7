"""What browsers are told to forbid, and the refusal of writes that another site's page sends."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class BrowserProtection:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
        elif scope["method"] in _SAFE_METHODS:
            await self._app(scope, receive, _with_headers(send))
        elif _is_cross_site(Headers(scope=scope)):
            await JSONResponse({"detail": "another site's page may not write here"}, 403)(scope, receive, send)
        else:
            await self._app(scope, receive, send)


def _is_cross_site(headers: Headers) -> bool:
    if (site := headers.get("sec-fetch-site")) is not None:
        return site not in ("same-origin", "none")
    if (origin := headers.get("origin")) is None:
        return False
    # Browsers omit Sec-Fetch-Site over plain HTTP. The scheme is not compared, because a proxy may have ended TLS.
    forwarded = headers.get("x-forwarded-host", "").partition(",")[0].strip()
    ours = {host.lower() for host in (headers.get("host"), forwarded) if host}
    return origin.partition("://")[2].lower() not in ours


def _with_headers(send: Send) -> Send:
    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            headers.update(_HEADERS)
            # Files are checked at every load, so an upgrade never mixes two releases. Data stays off the disk.
            headers.setdefault("Cache-Control", "no-cache" if "etag" in headers else "no-store")
        await send(message)

    return sending
