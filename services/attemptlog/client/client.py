"""The Python client, over either way in: the log or the API."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

from pydantic import SecretStr

from attemptlog.base.errors import BadInput
from attemptlog.base.settings import Settings
from attemptlog.client.attempt import Attempt
from attemptlog.client.http import REQUEST_SECONDS, ApiClient
from attemptlog.client.outgoing import CommandLike
from attemptlog.client.reading import Reading
from attemptlog.client.stop_watch import StopWatch
from attemptlog.client.turn import Turn
from attemptlog_events.chain import Checkpoint
from attemptlog_events.records import Decision
from attemptlog_events.task import Task

if TYPE_CHECKING:
    from attemptlog.client.direct import LogClient


class Client(Reading):
    """Use it as `async with Client() as client`. Without arguments it reads the same settings as the command line.

    Commands go through the API if `url` or `token` is given without `bootstrap_servers`, or if the settings name an
    API and no log that can be opened. Otherwise they go straight to the log. Reading always goes through the API.

    A malformed command raises InvalidCommand, and nothing of that call is sent. A rejection is a decision, not an
    error. Unavailable means that the outcome is unknown: send the command again with the same `command_id`.
    """

    def __init__(
        self,
        bootstrap_servers: str | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        settings: Settings | None = None,
        timeout: float = 30.0,
    ) -> None:
        given = {
            "kafka_bootstrap_servers": bootstrap_servers,
            "url": url,
            "token": None if token is None else SecretStr(token),
        }
        given = {name: value for name, value in given.items() if value is not None}
        self._settings = (settings or Settings.load()).model_copy(update=given)
        self._timeout = timeout
        self._resources = AsyncExitStack()
        self._api: ApiClient | None = None
        self._log: LogClient | None = None
        self._stops = StopWatch(lambda: self.api)
        self.sends_through_api = bootstrap_servers is None and (bool(given) or _only_api_is_usable(self._settings))

    @classmethod
    def through_api(cls, settings: Settings, *, patience: float = 15.0) -> Self:
        """Sends through the API even if the settings name a log. With no `patience`, each request is made once."""
        client = cls(settings=settings)
        client._api, client.sends_through_api = ApiClient.from_settings(settings, patience), True
        return client

    async def __aenter__(self) -> Self:
        if self.sends_through_api:
            await self.api.__aenter__()
        else:
            self._log = await self._resources.enter_async_context(_open_log(self._settings, self._timeout))
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        if self._api is not None:
            self._resources.push_async_exit(self._api)
        self._api = self._log = None
        await self._resources.aclose()

    @property
    def api(self) -> ApiClient:
        """For any route that has no method here."""
        if self._api is None:
            each_request = min(self._timeout or REQUEST_SECONDS, REQUEST_SECONDS)
            self._api = ApiClient.from_settings(self._settings, self._timeout, each_request)
        return self._api

    @property
    def can_read(self) -> bool:
        return self._api is not None or bool(self._settings.url and self._settings.token)

    async def send(self, command: CommandLike) -> Decision:
        """Publishes a command and returns its decision."""
        return (await self.send_all([command]))[0]

    async def send_all(self, commands: Iterable[CommandLike]) -> list[Decision]:
        """Publishes commands, keeping each task's in order, and returns their decisions in the order given."""
        return await self._way_in.send_all(commands)

    async def publish(self, commands: Iterable[CommandLike]) -> None:
        """Returns once the log has stored the commands. Only through the API does that wait for the decisions."""
        await self._way_in.publish(commands)

    @asynccontextmanager
    async def attempt(
        self, task: Task, *, heartbeat_interval: float | None = None, **policy: Any
    ) -> AsyncIterator[Attempt]:
        """Waits for the task's turn and its locks, runs the block as one try, and reports once the block is left.

        An exception fails the try, and goes on. Raises TaskFinished if there is nothing to run, and AttemptStopped if
        the block ends without an exception but is no success. To go on to the next try, enter it again.
        """
        hold = await Turn(self, task, policy, heartbeat_interval).take()
        try:
            yield Attempt(hold)
        except BaseException as error:
            await hold.end(error)
            raise
        await hold.end(None)

    async def follow(
        self, after: Mapping[int, Checkpoint] | None = None
    ) -> AsyncGenerator[tuple[Decision, Checkpoint], None]:
        """Yields each decision once, with the checkpoint to store for its partition.

        It begins after the given checkpoints. `{}` is the beginning of the stream, and None is now.
        """
        if after and not all(isinstance(checkpoint, Checkpoint) for checkpoint in after.values()):
            raise TypeError("`after` must map partitions to the Checkpoints that `follow` yielded")
        if isinstance(way_in := self._way_in, ApiClient):
            raise BadInput("`follow` reads the log, which the API does not serve; give the client the Kafka brokers")
        async with aclosing(way_in.follow(after)) as decisions:
            async for decided in decisions:
                yield decided

    @property
    def _way_in(self) -> "ApiClient | LogClient":
        if self.sends_through_api:
            return self.api
        if self._log is None:
            raise RuntimeError("the client is not open; use `async with Client() as client`")
        return self._log


def _only_api_is_usable(settings: Settings) -> bool:
    names_log = settings.kafka_bootstrap_servers or settings.embedded_log.exists()
    return bool(settings.url) and not (names_log and _has_kafka_extra())


def _has_kafka_extra() -> bool:
    return all(map(find_spec, ("aiokafka", "filelock")))


def _open_log(settings: Settings, timeout: float) -> "AbstractAsyncContextManager[LogClient]":
    if not _has_kafka_extra():
        raise BadInput(
            "give the client `url` and `token`, or set ATTEMPTLOG_URL and ATTEMPTLOG_TOKEN; "
            "to publish straight to Kafka, install attemptlog-client[kafka]"
        )
    from attemptlog.client.direct import LogClient

    return LogClient.open(settings, timeout)
