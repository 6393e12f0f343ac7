"""A webhook receiver on loopback, and services that run inside the test's own process."""

import asyncio
import base64
import json
import secrets
import threading
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import standardwebhooks
from pydantic import SecretStr

from attemptlog.launcher import free_port
from attemptlog.runtime.services import running as running_services
from tests.support.commands import command, running


def new_secret():
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


class Receiver:
    """Nothing listens on its port outside `with`. It takes only what the Standard Webhooks library verifies."""

    def __init__(self):
        self.secret, self.port = new_secret(), free_port()
        self.status, self.events, self.refused = 204, [], 0

    def webhook(self, **fields):
        return {"url": f"http://127.0.0.1:{self.port}/hidden-path", "secret": self.secret, **fields}

    @property
    def subjects(self):
        return [event["subject"] for event in self.events]

    def __enter__(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = self.rfile.read(int(self.headers["content-length"])), receiver.status
                event = standardwebhooks.Webhook(receiver.secret).verify(body, dict(self.headers))
                assert event["id"] == self.headers["webhook-id"]
                if status < 300:
                    receiver.events.append(event)
                else:
                    receiver.refused += 1
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self._server.shutdown()
        self._server.server_close()


def failing(task):
    return [*running(task), command("finish", task, try_number=1, state="failed", error="boom")]


@asynccontextmanager
async def serving(settings, *roles, **webhooks):
    settings = settings.model_copy(update={"webhooks": SecretStr(json.dumps(webhooks))})
    async with running_services(settings, roles, None) as process:
        await asyncio.wait_for(process.ready(), 120)
        yield process


async def until(check):
    async with asyncio.timeout(120):
        while not (await found if asyncio.iscoroutine(found := check()) else found):
            await asyncio.sleep(0.05)


async def stored_events(log):
    """By partition, in the topic's order."""
    held = await log.bounds("events", range(log.partitions))
    return [
        json.loads(record.value)
        for partition, offsets in held.items()
        async for records in log.scan("events", partition, offsets)
        for record in records
    ]
