"""The lock witness, and a proxy that loses what passes between a supervisor and the API."""

import fcntl
import sys
import threading
import time
from collections import namedtuple
from contextlib import suppress
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from tests.support.commands import command

JOB = [sys.executable, "-I", "-S", str(Path(__file__).with_name("witness_job.py"))]
FOR_GOOD = float("inf")
Event = namedtuple("Event", "name try_number pid at")


def eventually(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.02)
    return result


def submit(stack, task, argv, fence=True, run=None, **policy):
    run = {"argv": argv, "fence": fence} | (run or {})
    assert stack.send(command("register", task, run=run, **policy)).accepted


def until_there(path):
    """A shell command that waits for a file, but not for long after a test that has failed."""
    return f"for i in $(seq 2400); do test -e {path} && break; sleep 0.05; done"


def is_start(path, body):
    """By either way: among other attempts' commands, or through the Execution API."""
    return path.endswith("/run") or b'"type":"start"' in body


def is_report(path, body):
    return path.endswith("/state") or b'"type":"finish"' in body


def decisions(stack, task):
    found, cursor = [], 0
    while cursor is not None:
        query = asdict(task) | {"fresh": True, "limit": 1000, "cursor": cursor}
        page = stack.http.get("/v1/decisions", params=query).raise_for_status().json()
        found, cursor = found + page["decisions"], page["next_cursor"]
    return found


def log_page(stack, task, **query):
    return stack.http.get("/v1/logs", params=asdict(task) | query).raise_for_status().json()


def whole_log(stack, task, try_number):
    text, offset, deadline = "", 0, time.monotonic() + 60
    while time.monotonic() < deadline:
        page = log_page(stack, task, try_number=try_number, offset=offset)
        text, offset = text + page["text"], page["next_offset"]
        if page["complete"]:
            return text
    raise TimeoutError(f"the log is not complete: {text[-200:]!r}")


class Witness:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        (folder / "events").touch()

    def argv(self, linger=FOR_GOOD, last_try=2):
        return [*JOB, str(self.folder), str(linger), str(last_try)]

    def events(self, *names):
        lines = (line.split() for line in (self.folder / "events").read_text().splitlines())
        return [
            Event(name, int(number), int(pid), float(at))
            for name, number, pid, at in lines
            if not names or name in names
        ]

    def wait_for_tree(self):
        """The first process of try 1, once its child and its daemon run too."""
        eventually(lambda: len(self.events("start", "child", "daemon")) >= 3)
        return self.events("start")[0].pid

    def is_locked(self):
        """Takes the lock for a moment, so it is not for use while a try may be starting."""
        with (self.folder / "lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False


class Proxy(ThreadingHTTPServer):
    """Passes requests on, except as `before` and `after` say. Each gets the path and body, and True loses it.

    `before` may also return a status, with which the proxy then answers by itself.
    """

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream = httpx.Client(base_url=target, timeout=30, verify=False)
        self.before = self.after = lambda path, body: False
        self._connected = threading.Event()
        self._connected.set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def cut(self):
        """Requests hang and never arrive, as in a network partition."""
        self._connected.clear()

    def mend(self):
        self._connected.set()

    def is_cut(self):
        return not self._connected.is_set() and self._connected.wait()

    def close(self):
        self.mend()
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if lost := self.server.is_cut() or self.server.before(self.path, body):
            if lost is not True:
                self.send_error(lost)
            return
        with suppress(OSError, httpx.TransportError):
            answer = self.server.upstream.request(self.command, self.path, content=body, headers=dict(self.headers))
            if self.server.after(self.path, body):
                return
            self.send_response_only(answer.status_code)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.content)

    def log_message(self, *arguments):
        pass

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = relay
