"""The worker's handle on the fork server, which it replaces when that has died or hangs."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import IO

import psutil

from attemptlog.base.errors import BadInput, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.client.dispatches import objection_to_airflow
from attemptlog.worker.process_tree import next_line

_SCRIPT = Path(__file__).with_name("fork_server.py")
_IMPORT_SECONDS = 300
_FORK_SECONDS = 20
# Failing at once would have the worker claim and give back the same workload in a tight loop.
_RESTART_SECONDS = 10
_OUR_SETTINGS = ("ATTEMPTLOG_", "AIRFLOW__ATTEMPTLOG__")


class ForkedGuardian:
    """As much of a `Popen` as a process tree uses, for a process that is not our child."""

    def __init__(self, pid: int, stdout: IO[bytes]) -> None:
        self.stdout: IO[bytes] | None = stdout
        self._process = psutil.Process(pid)

    def poll(self) -> int | None:
        with contextlib.suppress(psutil.Error):
            if self._process.is_running() and self._process.status() != psutil.STATUS_ZOMBIE:
                return None
        return 0

    def send_signal(self, sig: int) -> None:
        with contextlib.suppress(psutil.Error):
            self._process.send_signal(sig)


class ForkServer:
    def __init__(self, python: str, say: Callable[[str], None]) -> None:
        self.python = python
        self._say = say
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._turn = asyncio.Lock()

    async def start(self) -> str:
        """Returns Airflow's version. Raises BadInput if this Python cannot serve."""
        self.close()
        env = {name: value for name, value in os.environ.items() if not name.upper().startswith(_OUR_SETTINGS)}
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        try:
            with theirs:
                process = subprocess.Popen(
                    [self.python, str(_SCRIPT)],
                    stdin=theirs.fileno(),
                    stdout=sys.__stderr__,
                    env=env,
                    start_new_session=True,
                )
        except OSError as error:
            ours.close()
            raise BadInput(f"--airflow-python: cannot run {self.python}: {error.strerror}") from None
        self._running = process, ours
        version = await self._answer(ours, _IMPORT_SECONDS)
        if problem := objection_to_airflow(version) if version else "it could not import Airflow":
            self.close()
            raise BadInput(f"--airflow-python {self.python}: {problem}")
        return version

    def close(self) -> None:
        """Tasks that were forked from it go on."""
        if self._running is not None:
            (process, control), self._running = self._running, None
            control.close()
            process.kill()
            process.wait()

    async def fork(self, mail: socket.socket, lifeline: socket.socket, env: Mapping[str, str]) -> ForkedGuardian:
        """After a failure the caller closes the lifeline, so a guardian that is forked too late finds no task."""
        async with self._turn:
            try:
                control = await retrying(self._control, patience=_RESTART_SECONDS)
            except Unavailable as error:
                raise OSError(str(error)) from None
            reading, writing = os.pipe()
            output = os.fdopen(reading, "rb")
            try:
                socket.send_fds(control, [b"+"], [lifeline.fileno(), writing, mail.fileno()])
                return ForkedGuardian(int(await self._answer(control, _FORK_SECONDS)), output)
            except (OSError, ValueError, psutil.Error):
                output.close()
                self.close()
                raise OSError("the fork server did not answer") from None
            finally:
                os.close(writing)

    async def _control(self) -> socket.socket:
        if self._running is None or self._running[0].poll() is not None:
            self._say("starting a new fork server, because the last one died or hung")
            try:
                await self.start()
            except BadInput as error:
                raise Unavailable(str(error)) from None
        assert self._running is not None
        return self._running[1]

    @staticmethod
    async def _answer(control: socket.socket, seconds: float) -> str:
        """Empty if none comes."""
        try:
            return (await asyncio.wait_for(next_line(control), seconds)).decode().strip()
        except TimeoutError:
            return ""


@contextlib.asynccontextmanager
async def fork_server(python: str, say: Callable[[str], None]) -> AsyncIterator[ForkServer]:
    with contextlib.closing(ForkServer(python, say)) as server:
        say(f"Airflow {await server.start()} is loaded")
        yield server
