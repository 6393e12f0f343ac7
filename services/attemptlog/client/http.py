"""The way in through the API, and the one way to call any of its routes."""

import ipaddress
from collections.abc import AsyncGenerator, Iterable, Mapping
from typing import Any, Self

import httpx
import msgspec

from attemptlog.base.errors import BadInput, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.base.settings import Settings
from attemptlog.client.outgoing import CommandLike, prepare
from attemptlog.client.verdicts import refusal_in, require_verdict
from attemptlog.log.interface import Message, in_batches
from attemptlog_events.decoding import encode_command
from attemptlog_events.records import Decision, LockDecision
from attemptlog_events.task import Task

REQUEST_SECONDS = 30.0
_decode_decisions = msgspec.json.Decoder(list[Decision | LockDecision]).decode


def task_query(task: Task) -> dict[str, Any]:
    if not isinstance(task, Task):
        raise TypeError(f"expected a Task, such as Task.parse('etl/today/load'), not {task!r}")
    return {"dag_id": task.dag_id, "run_id": task.run_id, "task_id": task.task_id, "map_index": task.map_index}


class ApiClient:
    """A request that gets no verdict is sent again for up to `patience` seconds. Each waits for `timeout`."""

    def __init__(self, url: str, token: str, patience: float = 15.0, timeout: float = REQUEST_SECONDS) -> None:
        if not url.startswith(("http://", "https://")):
            raise BadInput(f"ATTEMPTLOG_URL must begin with http:// or https://, not {url!r}")
        if not (token.strip().isascii() and token.strip().isprintable()):
            raise BadInput("ATTEMPTLOG_TOKEN holds characters that no token has")
        self.url = url.rstrip("/")
        self.http = _connect(self.url, token.strip(), timeout)
        self._patience = patience
        self._ever_connected = False

    @classmethod
    def from_settings(cls, settings: Settings, patience: float = 15.0, timeout: float = REQUEST_SECONDS) -> Self:
        if settings.url is None:
            raise Unavailable("no service is known: start `attemptlog dev`, or set ATTEMPTLOG_URL and ATTEMPTLOG_TOKEN")
        if settings.token is None or not settings.token.get_secret_value().strip():
            raise BadInput("ATTEMPTLOG_TOKEN is not set; `attemptlog token` makes one")
        return cls(settings.url, settings.token.get_secret_value(), patience, timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.http.aclose()

    async def send(self, command: CommandLike) -> Decision:
        return (await self.send_all([command]))[0]

    async def send_all(self, commands: Iterable[CommandLike]) -> list[Decision]:
        decisions: list[Decision] = []
        for batch in in_batches([Message(encode_command(prepare(command))) for command in commands]):
            body = b"[%b]" % b",".join(message.value for message in batch)
            response = await self.request(
                "POST", "/v1/commands", content=body, headers={"Content-Type": "application/json"}
            )
            decisions += _decode_decisions(response.content)
        return decisions

    async def publish(self, commands: Iterable[CommandLike]) -> None:
        """The API answers only with decisions, so this takes as long as `send_all`."""
        await self.send_all(commands)

    async def get(self, path: str, query: Mapping[str, Any] | None = None) -> Any:
        given = {name: value for name, value in (query or {}).items() if value is not None}
        return (await self.request("GET", path, params=given)).json()

    async def pages(self, path: str, items: str, query: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        """Every item of a paged route."""
        page = {"next_cursor": None}
        while True:
            page = await self.get(path, {**query, "cursor": page["next_cursor"]})
            for item in page[items] or ():
                yield item
            if page["next_cursor"] is None:
                return

    async def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """A successful answer. A refusal raises NotAllowed, NotFound or BadInput. The options are httpx's."""
        response = await retrying(
            lambda: self.exchange(method, path, **options), patience=self._patience, on_outage=self._unless_never_there
        )
        if not response.is_success:
            raise refusal_in(response)
        return response

    async def exchange(self, method: str, path: str, **options: Any) -> httpx.Response:
        """One request, and the API's verdict on it, which may be a refusal. Anything else raises Unavailable."""
        try:
            response = await self.http.request(method, path, **options)
        except httpx.RequestError as error:
            self._ever_connected |= not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            shown = httpx.URL(self.url).copy_with(userinfo=b"")
            raise Unavailable(f"cannot reach {shown}: {str(error) or type(error).__name__}") from None
        self._ever_connected = True
        await require_verdict(self.http, response)
        return response

    def _unless_never_there(self, outage: Unavailable) -> None:
        """Nothing was sent, and a wrong address or a stopped `dev` is likelier than an outage."""
        if not self._ever_connected:
            raise outage


def _connect(url: str, token: str, timeout: float) -> httpx.AsyncClient:
    try:
        host = httpx.URL(url).host
    except httpx.InvalidURL as error:
        raise BadInput(f"ATTEMPTLOG_URL: {error}") from None
    # Loading the certificate store takes longer than most commands do.
    verify = url.startswith("https://")
    # Given a transport, httpx ignores the proxy variables.
    direct = httpx.AsyncHTTPTransport(verify=verify) if _is_this_machine(host) else None
    headers = {"Authorization": f"Bearer {token}"}
    try:
        return httpx.AsyncClient(base_url=url, headers=headers, timeout=timeout, verify=verify, transport=direct)
    except (ValueError, httpx.InvalidURL) as error:
        raise BadInput(f"http_proxy, https_proxy, all_proxy or no_proxy cannot be used: {error}") from None


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
