"""Calling the /v1 routes, for the command line and the workers."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any, Self

import httpx
import msgspec

from attemptlog.base.errors import AttemptlogError, BadInput, NotAllowed, NotFound, Unavailable
from attemptlog.base.settings import Settings
from attemptlog.client.outgoing import CommandLike, prepare
from attemptlog.log.gateway import message_for
from attemptlog.log.interface import in_batches
from attemptlog_events.records import Decision
from attemptlog_events.task import Task

_ERRORS: dict[int, type[AttemptlogError]] = {401: NotAllowed, 403: NotAllowed, 404: NotFound, 410: NotFound}
_decode_decisions = msgspec.json.Decoder(list[Decision]).decode


def task_query(task: Task) -> dict[str, Any]:
    return {"dag_id": task.dag_id, "run_id": task.run_id, "task_id": task.task_id, "map_index": task.map_index}


class ApiClient:
    """A request whose outcome is unknown is sent again for up to `patience` seconds."""

    def __init__(self, url: str, token: str, patience: float = 15.0) -> None:
        if not url.startswith(("http://", "https://")):
            raise BadInput(f"ATTEMPTLOG_URL must begin with http:// or https://, not {url!r}")
        if not (token.isascii() and token.isprintable()):
            raise BadInput("ATTEMPTLOG_TOKEN holds characters that no token has")
        self.url = url.rstrip("/")
        self._patience = patience
        try:
            self.http = httpx.AsyncClient(
                base_url=self.url,
                headers={"Authorization": f"Bearer {token.strip()}"},
                timeout=30,
                # Loading the certificate store takes longer than most commands do.
                verify=url.startswith("https://"),
            )
        except httpx.InvalidURL as error:
            raise BadInput(f"ATTEMPTLOG_URL: {error}") from None

    @classmethod
    def from_settings(cls, settings: Settings, patience: float = 15.0) -> Self:
        if settings.url is None:
            raise Unavailable("no service is known: start `attemptlog dev`, or set ATTEMPTLOG_URL and ATTEMPTLOG_TOKEN")
        if settings.token is None or not settings.token.get_secret_value().strip():
            raise BadInput("ATTEMPTLOG_TOKEN is not set; `attemptlog token` makes one")
        return cls(settings.url, settings.token.get_secret_value(), patience)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.http.aclose()

    async def send(self, command: CommandLike) -> Decision:
        return (await self.send_all([command]))[0]

    async def send_all(self, commands: Iterable[CommandLike]) -> list[Decision]:
        decisions: list[Decision] = []
        for batch in in_batches([message_for(prepare(command)) for command in commands]):
            body = b"[%b]" % b",".join(message.value for message in batch)
            response = await self.request(
                "POST", "/v1/commands", content=body, headers={"Content-Type": "application/json"}
            )
            decisions += _decode_decisions(response.content)
        return decisions

    async def get(self, path: str, query: Mapping[str, Any] | None = None) -> Any:
        given = {name: value for name, value in (query or {}).items() if value is not None}
        return (await self.request("GET", path, params=given)).json()

    async def pages(self, path: str, items: str, query: Mapping[str, Any]) -> AsyncIterator[Any]:
        """Every item of a paged route."""
        page = {"next_cursor": None}
        while True:
            page = await self.get(path, {**query, "cursor": page["next_cursor"]})
            for item in page[items] or ():
                yield item
            if page["next_cursor"] is None:
                return

    async def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        deadline = asyncio.get_running_loop().time() + self._patience
        reached = False
        while True:
            try:
                response = await self.http.request(method, path, **options)
            except httpx.TransportError as error:
                problem = f"cannot reach {self.url}: {str(error) or type(error).__name__}"
                # Nothing was sent, so there is no outcome to find out.
                if not reached and isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                    raise Unavailable(problem) from None
            else:
                if response.is_success:
                    return response
                problem = _detail(response)
                if response.status_code < 500:
                    raise _ERRORS.get(response.status_code, BadInput)(problem)
            reached = True
            if asyncio.get_running_loop().time() > deadline:
                raise Unavailable(problem)
            await asyncio.sleep(0.25)


def _detail(response: httpx.Response) -> str:
    try:
        detail = response.json()["detail"]
        if isinstance(detail, list):
            return "; ".join(f"{problem['loc'][-1]}: {problem['msg']}" for problem in detail)
        return str(detail)
    except (ValueError, LookupError, TypeError):
        return f"{response.url.copy_with(query=None)} answered {response.status_code} {response.reason_phrase}"
