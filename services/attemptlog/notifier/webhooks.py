"""The operator's webhooks, and sending one request as Standard Webhooks says."""

import asyncio
import base64
import hmac
import time
from fnmatch import fnmatchcase
from typing import Annotated, Literal

import httpx
from pydantic import AnyHttpUrl, BaseModel, BeforeValidator, ConfigDict, Field, Secret, TypeAdapter, ValidationError

from attemptlog.base.errors import BadInput, Unavailable
from attemptlog.base.settings import Settings
from attemptlog_events.cloud_events import CONTENT_TYPE, TYPE_PREFIX, CloudEvent, Happening

_SHORTEST_KEY = 24


def _signing_key(secret: object) -> bytes:
    try:
        key = base64.b64decode(str(secret).removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_KEY:
        raise ValueError(f"expected whsec_ and the base64 of {_SHORTEST_KEY} random bytes or more")
    return key


_Key = Secret[Annotated[bytes, BeforeValidator(_signing_key)]]
_Type = Annotated[Happening, BeforeValidator(lambda name: str(name).removeprefix(TYPE_PREFIX))]


class Webhook(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    # The path of a URL is often a credential.
    url: Secret[AnyHttpUrl]
    secret: _Key
    previous_secret: _Key | None = None
    types: Annotated[frozenset[_Type], Field(min_length=1)] | None = None
    dag_ids: Annotated[tuple[str, ...], Field(min_length=1)] = ("*",)
    since: Literal["now", "beginning"] = "now"
    timeout: float = Field(default=15, gt=0, le=300)

    def wants(self, event: CloudEvent) -> bool:
        of_type = self.types is None or event.type.removeprefix(TYPE_PREFIX) in self.types
        return of_type and any(fnmatchcase(event.data.task.dag_id, pattern) for pattern in self.dag_ids)


_WEBHOOKS = TypeAdapter(dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")], Webhook])


def configured_webhooks(settings: Settings) -> dict[str, Webhook]:
    try:
        return {} if settings.webhooks is None else _WEBHOOKS.validate_json(settings.webhooks.get_secret_value())
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, item['loc'])) or 'the value'}: {item['msg']}" for item in error.errors())
        raise BadInput(f"ATTEMPTLOG_WEBHOOKS: {'; '.join(problems)}") from None


class Receiver:
    """Has connections of its own, so that one that hangs takes none from another."""

    def __init__(self, name: str, webhook: Webhook) -> None:
        self.name = name
        self.webhook = webhook
        self._http = httpx.AsyncClient(timeout=None, limits=httpx.Limits(max_connections=None))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def post(self, event_id: str, body: bytes) -> None:
        """Raises Unavailable unless the answer is 2xx, in words that hold nothing of the URL or the answer's body."""
        url, headers = str(self.webhook.url.get_secret_value()), self._headers(event_id, body)
        try:
            async with (
                asyncio.timeout(self.webhook.timeout),
                self._http.stream("POST", url, content=body, headers=headers) as response,
            ):
                # Read so that the connection can be used again, and dropped because it may be of any size.
                async for _ in response.aiter_raw():
                    pass
        except TimeoutError:
            raise Unavailable(f"no answer within {self.webhook.timeout:g} s") from None
        except httpx.ConnectError as error:
            raise Unavailable(f"cannot connect: {error}") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise Unavailable(f"the request broke off ({type(error).__name__})") from None
        if not response.is_success:
            raise Unavailable(f"the answer was {response.status_code}")

    def _headers(self, event_id: str, body: bytes) -> dict[str, str]:
        timestamp = str(int(time.time()))
        signed = f"{event_id}.{timestamp}.".encode() + body
        keys = (key.get_secret_value() for key in (self.webhook.secret, self.webhook.previous_secret) if key)
        signatures = (f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}" for key in keys)
        return {
            "content-type": CONTENT_TYPE,
            "webhook-id": event_id,
            "webhook-timestamp": timestamp,
            "webhook-signature": " ".join(signatures),
        }
