"""attemptlog's services as child processes, with blocking helpers for tests."""

import asyncio
import math
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import httpx

from attemptlog.base.clock import clock_file, seconds_ahead
from attemptlog.base.errors import BadInput
from attemptlog.base.settings import Settings, write_env_file
from attemptlog.base.tokens import Tokens
from attemptlog.client.sync import SyncClient
from attemptlog.launcher import Child, free_port
from attemptlog_events import Decision, Task, limits

if TYPE_CHECKING:
    from attemptlog.client.outgoing import CommandLike

T = TypeVar("T")
_ALL_ROLES = ("writer", "projector", "api", "scheduler", "notifier")
_ANY_STATE = "any"


class Stack:
    """With no Kafka and no database it is embedded. Other keywords are settings, such as `partitions=3`.

    Entering it runs `init`; `serve` starts services; leaving stops them and removes its topics and schema.
    """

    def __init__(
        self, folder: Path, bootstrap_servers: str | None = None, database_url: str | None = None, **settings: object
    ) -> None:
        name, secret = f"test_{secrets.token_hex(6)}", secrets.token_urlsafe(64)
        self.folder = folder
        self.bootstrap_servers = bootstrap_servers
        self.url = f"http://127.0.0.1:{free_port()}"
        self.token = Tokens(secret).mint("test", "operator", 86400)
        self._values: dict[str, Any] = {
            "url": self.url,
            "token": self.token,
            "jwt_secret": secret,
            "kafka_bootstrap_servers": bootstrap_servers,
            "database_url": database_url,
            "prefix": name,
            "database_schema": name,
        } | settings
        # Built without its sources, so that the environment of whoever runs the tests has no say.
        self.settings = Settings.model_construct(**_validated(data=folder, **self._values))
        self.commands_topic = f"{self.settings.prefix}.commands"
        self.decisions_topic = f"{self.settings.prefix}.decisions"
        self.events_topic = f"{self.settings.prefix}.events"
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=30, trust_env=False, verify=False)
        self.client = SyncClient(url=self.url, token=self.token, settings=self.settings, timeout=60)
        self._children: list[Child] = []
        self._has_own_topics = self.settings.prefix == name

    def __enter__(self) -> Self:
        from attemptlog.runtime.services import initialise

        self.folder.mkdir(parents=True, exist_ok=True)
        given = {f"ATTEMPTLOG_{name.upper()}": str(value) for name, value in self._values.items() if value is not None}
        write_env_file(self.folder, given)
        is_new = self._has_own_topics if self.bootstrap_servers else not self.settings.embedded_log.exists()
        if is_new:
            clock_file(self.folder).write_text("[]")
        _block_on(initialise(self.settings))
        return self

    def __exit__(self, *exc_info: object) -> None:
        from attemptlog.testing.cleanup import remove_topics_and_schema

        self.http.close()
        self.client.close()
        for child in reversed(self._children):
            child.stop()
        _block_on(remove_topics_and_schema(self.settings))

    @property
    def env(self) -> dict[str, str]:
        """An environment in which the command line and the client find this stack and no other."""
        others = {name: value for name, value in os.environ.items() if not name.startswith("ATTEMPTLOG_")}
        return others | {"ATTEMPTLOG_DATA": str(self.folder)}

    def serve(self, *roles: str, port: int | None = None, wait: bool = True) -> Child:
        """Starts a process with these services, by default all, and waits until it is ready."""
        roles = roles or _ALL_ROLES
        port = port or (httpx.URL(self.url).port if "api" in roles else free_port())
        child = self.spawn("serve", *roles, "--port", str(port))
        if wait:
            child.wait_until(lambda: self._is_ready(f"http://127.0.0.1:{port}/readyz"))
        return child

    def spawn(self, *arguments: str, env: Mapping[str, str] | None = None) -> Child:
        """Starts `attemptlog ARGUMENTS` in the background, until the stack ends."""
        log = self.folder / f"{len(self._children)}-{arguments[0]}.log"
        argv = [sys.executable, "-m", "attemptlog", *arguments]
        self._children.append(Child(argv, log=log, env=self.env | dict(env or {}), name=f"attemptlog {arguments[0]}"))
        return self._children[-1]

    def cli(self, *arguments: str | Path, stdin: str = "", timeout: float = 120) -> "subprocess.CompletedProcess[str]":
        """Runs `attemptlog ARGUMENTS` to its end."""
        argv = [sys.executable, "-m", "attemptlog", *map(str, arguments)]
        return subprocess.run(argv, input=stdin, env=self.env, capture_output=True, text=True, timeout=timeout)

    def send(self, command: "CommandLike") -> Decision:
        """Sends a command through the API and returns its decision."""
        return self.send_all([command])[0]

    def send_all(self, commands: "list[CommandLike]") -> list[Decision]:
        return self.client.send_all(commands)

    def bring(self, task: Task, state: str | None, **policy: Any) -> dict[str, Any]:
        """Registers the task if need be, takes it forward to this state as a worker would, and returns its row."""
        from attemptlog.testing.states import bring

        bring(self, task, state, policy)
        return self.client.task(task, fresh=True).to_dict()

    def advance(self, seconds: float) -> None:
        """Moves the clock of the log and the services forward, as if that time had passed with no command."""
        from attemptlog.log import open_log
        from attemptlog.log.moved import move_clock

        if not 0 <= seconds <= limits.DURATION_SECONDS:
            raise BadInput(f"the clock moves forward only, by at most ten years at a time, and not by {seconds} s")
        if not clock_file(self.folder).exists():
            raise BadInput("only the clock of a stream that a Stack created can be moved")

        async def move() -> None:
            async with open_log(self.settings) as log:
                await move_clock(log, clock_file(self.folder), math.ceil(seconds * 1000))

        _block_on(move())

    def now(self) -> datetime:
        """The log time that a command would get."""
        return datetime.now(UTC) + timedelta(seconds=seconds_ahead(clock_file(self.folder)))

    def tries(self, task: Task) -> list[dict[str, Any]]:
        """The task's archived attempts and then its live one, as GET /v1/tries shows them."""
        response = self.http.get("/v1/tries", params=asdict(task) | {"fresh": True})
        return list(response.raise_for_status().json()["tries"])

    def wait_for(
        self, task: Task, state: str | None = _ANY_STATE, *, timeout: float = 60, **columns: object
    ) -> dict[str, Any]:
        """Waits until the task's live row has this state and these columns, and returns the row."""
        wanted = columns if state == _ANY_STATE else columns | {"state": state}
        deadline = time.monotonic() + timeout
        while True:
            response = self.http.get("/v1/tries", params=asdict(task) | {"fresh": False})
            row = response.json()["task"] if response.is_success else None
            if row is not None and all(row[name] == value for name, value in wanted.items()):
                return dict(row)
            if time.monotonic() > deadline:
                raise TimeoutError(f"{task} did not reach {wanted} within {timeout:g} s{self._why_not(task, response)}")
            time.sleep(0.05)

    def _why_not(self, task: Task, answer: httpx.Response) -> str:
        from attemptlog.testing.refusals import explain_refusals

        found = answer.json() if answer.is_success else None
        now = f": {answer.text}" if found is None else f": {found['task']}\nNow: {found['waiting_for']}"
        return f"{now}\n{_block_on(explain_refusals(self.settings, task))}"

    def _is_ready(self, url: str) -> bool:
        try:
            return self.http.get(url).is_success
        except httpx.TransportError:
            return False


def _validated(**values: Any) -> dict[str, Any]:
    from pydantic import TypeAdapter

    kinds: dict[str, Any] = {name: field.annotation for name, field in Settings.model_fields.items()}
    return {name: TypeAdapter(kinds[name]).validate_python(value) for name, value in values.items()}


def _block_on(work: Coroutine[Any, Any, T]) -> T:
    """In a thread of its own, so that it works inside async tests too."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()
