import asyncio
import threading
from contextlib import ExitStack

import pytest

from attemptlog import Client
from attemptlog.client.admission import Allowed
from attemptlog.worker.claims import Executor
from attemptlog.worker.host import Host
from attemptlog.worker.service import Worker
from tests.worker.support import Proxy, Witness, eventually


@pytest.fixture
def witness(tmp_path):
    return Witness(tmp_path / "witness")


@pytest.fixture
def proxy(request):
    """In front of the test's `stack`, or else of the embedded one."""
    proxy = Proxy(request.getfixturevalue("stack" if "stack" in request.fixturenames else "embedded_stack").url)
    yield proxy
    proxy.close()


@pytest.fixture
def own_jobs(tmp_path):
    """A pattern for this test's witness jobs, so that its workers leave alone what other tests left behind."""
    return f"* -I -S * '{tmp_path}/*'"


@pytest.fixture
def script(tmp_path):
    """Makes a shell script that only this test's workers admit."""

    def make(text, name="job"):
        path = tmp_path / name
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return str(path)

    return make


@pytest.fixture
def start_worker(tmp_path, own_jobs):
    """Runs a worker in a thread, which spares the start of an interpreter. Its tasks are real processes."""

    def start(
        stack, url=None, concurrency=4, grace=0.5, queues=("default",), secrets=None, also=(), interval=0.1, **allowed
    ):
        started = []

        async def work():
            settings = stack.settings.model_copy(update={"url": url or stack.url})
            async with Client.through_api(settings, patience=0) as client:
                host = Host(Executor(client), client.api, print, grace, interval, secrets=secrets or {})
                started.append((asyncio.get_running_loop(), host))
                admission = Allowed([own_jobs, f"{tmp_path}/*", *also], secrets=list(host.secrets), **allowed)
                await Worker(host, admission, concurrency, queues).run()

        def stop():
            loop, host = started[0]
            loop.call_soon_threadsafe(host.shutdown.ask)
            thread.join(60)
            assert not thread.is_alive()

        thread = threading.Thread(target=asyncio.run, args=(work(),), daemon=True)
        thread.start()
        eventually(lambda: started)
        workers.callback(stop)
        return started[0][1]

    with ExitStack() as workers:
        yield start


@pytest.fixture
def spawn():
    """`Stack.spawn` for a shared stack: the process ends with the test."""
    with ExitStack() as children:
        yield lambda stack, *arguments, **options: children.enter_context(stack.spawn(*arguments, **options))
