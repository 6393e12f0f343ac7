"""The projector of `dev --kafka`, in a process of its own, so that the stack can use a second core."""

import asyncio
import os
import sys

import httpx

from attemptlog.base.errors import Unavailable
from attemptlog.base.settings import Settings, as_text
from attemptlog.launcher import Child, free_port

_STARTING = "its process does not answer"


class ProjectorApart:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._problem: str | None = _STARTING

    def problem(self) -> str | None:
        return self._problem

    async def run(self) -> None:
        child = self._start(port := free_port())
        try:
            async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False) as probes:
                while (code := child.poll()) is None:
                    try:
                        self._problem = "; ".join((await probes.get("/readyz")).json()["problems"]) or None
                    except httpx.TransportError:
                        self._problem = _STARTING
                    await asyncio.sleep(0.1 if self._problem else 3)
            raise Unavailable(str(child.failure(f"exited with code {code}")))
        finally:
            await asyncio.to_thread(child.stop)

    def _start(self, port: int) -> Child:
        settings = self._settings
        # Every setting is ours, whatever the environment says: flags overrule that, and `demo` ignores it.
        chosen = {f"ATTEMPTLOG_{name.upper()}": as_text(value) for name, value in settings}
        argv = [sys.executable, "-P", "-m", "attemptlog", "serve", "projector", "--host=127.0.0.1", f"--port={port}"]
        return Child(argv, log=settings.data / "projector.log", env=os.environ | chosen, name="The projector", grace=2)
