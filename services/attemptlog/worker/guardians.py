"""Keeping guardians for the next task, because starting Python costs ten times as much as a short job."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping
from typing import IO

from attemptlog.worker import guardian

_IDLE_SECONDS = 300


class KeptGuardian:
    """It ends when its control socket is closed and it has no task."""

    def __init__(self, pool: "Guardians", env: Mapping[str, str]) -> None:
        self.pool = pool
        self.is_reused = False
        self.stdout: IO[bytes] | None = None
        self.control, theirs = socket.socketpair()
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", guardian.__file__],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    env=env,
                    # A signal to our process group must not reach the guardian, which has to outlive us.
                    start_new_session=True,
                )
            except OSError:
                self.control.close()
                raise

    def poll(self) -> int | None:
        return self._process.poll()

    def send_signal(self, sig: int) -> None:
        self._process.send_signal(sig)

    def assign(self, lifeline: socket.socket) -> None:
        """Each task has its own lifeline and output, so nothing that was meant for one can reach the next."""
        reading, writing = os.pipe()
        try:
            socket.send_fds(self.control, [b"+"], [lifeline.fileno(), writing])
        except OSError:
            os.close(reading)
            raise
        finally:
            os.close(writing)
        self.stdout = os.fdopen(reading, "rb", buffering=0)


class Guardians:
    def __init__(self) -> None:
        self._idle: dict[KeptGuardian, asyncio.TimerHandle] = {}
        self._busy: dict[KeptGuardian, socket.socket] = {}

    async def start(self, lifeline: socket.socket, env: Mapping[str, str]) -> KeptGuardian:
        while self._idle:
            kept, retiring = self._idle.popitem()
            retiring.cancel()
            # Both of the pair must be alive and awake.
            kept.send_signal(signal.SIGCONT)
            if kept.poll() is None:
                try:
                    return self._assign(kept, lifeline)
                except ConnectionError:
                    continue
            kept.control.close()
        return self._assign(KeptGuardian(self, env), lifeline)

    def take_back(self, kept: KeptGuardian) -> None:
        """Only once it has said that nothing is left of its task's tree."""
        del self._busy[kept]
        kept.is_reused = True
        self._idle[kept] = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._retire, kept)

    def dismiss_if_assigned(self, kept: KeptGuardian, lifeline: socket.socket) -> None:
        """For when a task's supervisor leaves. If the task has ended well, the guardian may have another by now."""
        if self._busy.get(kept) is lifeline:
            del self._busy[kept]
            kept.control.close()

    def close(self) -> None:
        for kept, retiring in self._idle.items():
            retiring.cancel()
            kept.control.close()
        self._idle.clear()

    def _assign(self, kept: KeptGuardian, lifeline: socket.socket) -> KeptGuardian:
        try:
            kept.assign(lifeline)
        except OSError:
            kept.control.close()
            raise
        self._busy[kept] = lifeline
        return kept

    def _retire(self, kept: KeptGuardian) -> None:
        """The last one stays, so that a task after a long pause starts at once."""
        if len(self._idle) > 1:
            del self._idle[kept]
            kept.control.close()
            asyncio.get_running_loop().call_later(1, kept.poll)
