"""Tokens for SASL OAUTHBEARER. aiokafka asks for one at each new connection.

Its background tasks survive only KafkaError and OSError, so a refusal is the first and an outage the second.
"""

import asyncio
import inspect
import pkgutil
import time
from collections.abc import Awaitable, Callable
from functools import cache
from urllib.parse import quote_plus, urlsplit

import httpx
import msgspec
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import SaslAuthenticationFailed
from msgspec import Struct

from attemptlog.base.errors import BadInput
from attemptlog.base.settings import Settings

_REQUEST_SECONDS = 5
_PASSING_STATUSES = (408, 429)


class _Provider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, fetch: Callable[[], Awaitable[str]], extensions: dict[str, str]) -> None:
        self._fetch = fetch
        self._extensions = extensions

    async def token(self) -> str:
        return await self._fetch()

    def extensions(self) -> dict[str, str]:
        return self._extensions


def token_provider(settings: Settings) -> AbstractTokenProvider:
    url, plugged_in = settings.kafka_oauth_token_url, settings.kafka_oauth_provider
    fetch: Callable[[], Awaitable[str]]
    if plugged_in and not url:
        fetch = _plugged_in(plugged_in)
    elif url and not plugged_in:
        if not (settings.kafka_username and settings.kafka_password):
            raise BadInput("a token URL needs the client's id and secret, as ATTEMPTLOG_KAFKA_USERNAME and _PASSWORD")
        secret = settings.kafka_password.get_secret_value()
        fetch = _shared_credentials(url, settings.kafka_username, secret, settings.kafka_oauth_scope).token
    else:
        raise BadInput("OAUTHBEARER needs either ATTEMPTLOG_KAFKA_OAUTH_TOKEN_URL or ATTEMPTLOG_KAFKA_OAUTH_PROVIDER")
    pairs = (pair.partition("=") for pair in (settings.kafka_oauth_extensions or "").split(",") if pair)
    return _Provider(fetch, {name: value for name, _, value in pairs})


def _plugged_in(name: str) -> Callable[[], Awaitable[str]]:
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise BadInput(f"ATTEMPTLOG_KAFKA_OAUTH_PROVIDER: cannot load {name}: {error}") from None
    if not callable(function):
        raise BadInput(f"ATTEMPTLOG_KAFKA_OAUTH_PROVIDER: {name} is not a function")

    async def fetch() -> str:
        try:
            token = await (function() if inspect.iscoroutinefunction(function) else asyncio.to_thread(function))
        except Exception as error:
            raise ConnectionError(f"the token provider {name} failed: {error!r}") from error
        if not isinstance(token, str):
            raise SaslAuthenticationFailed(f"{name} must return the token as a str, not a {type(token).__name__}")
        return token

    return fetch


class _Grant(Struct):
    access_token: str
    expires_in: float = 60


class _ClientCredentials:
    """OAuth 2.0's client credentials grant. A token is used for half its life, so a connection gets the other half."""

    def __init__(self, url: str, client_id: str, secret: str, scope: str | None) -> None:
        self._url = url
        self._login = quote_plus(client_id), quote_plus(secret)
        self._form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._token = ""
        self._renew_at = 0.0

    async def token(self) -> str:
        # The wall clock, because the monotonic one stands still while a machine sleeps.
        if (now := time.time()) >= self._renew_at:
            grant = await self._request()
            self._token, self._renew_at = grant.access_token, now + grant.expires_in / 2
        return self._token

    async def _request(self) -> _Grant:
        where = f"the token URL at {urlsplit(self._url).hostname}"
        try:
            async with httpx.AsyncClient(timeout=_REQUEST_SECONDS) as http:
                response = await http.post(self._url, data=self._form, auth=self._login)
        except httpx.HTTPError as error:
            raise ConnectionError(f"{where} did not answer: {error!r}") from error
        if response.is_server_error or response.status_code in _PASSING_STATUSES:
            raise ConnectionError(f"{where} answered {response.status_code}")
        if not response.is_success:
            raise SaslAuthenticationFailed(f"{where} answered {response.status_code}: {response.text[:200]!r}")
        try:
            return msgspec.json.decode(response.content, type=_Grant, strict=False)
        except msgspec.DecodeError as error:
            raise SaslAuthenticationFailed(f"{where} sent no token: {error}") from None


# A process has many Kafka clients, and they share one token.
_shared_credentials = cache(_ClientCredentials)
