import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from attemptlog import BadInput, Client, NotAllowed, NotFound, Unavailable
from attemptlog.base.marker import MARKER
from attemptlog.launcher import free_port
from attemptlog.testing import Stack
from tests.support.commands import command

HTML, JSON = "text/html", "application/json"
FOREIGN_ANSWERS = [
    *((status, HTML, b"<h1>No</h1>") for status in (200, 302, 400, 401, 403, 404, 408, 413, 429, 502)),
    (200, JSON, b"[]"),
    (204, JSON, b""),
    (404, JSON, b'{"detail": "no upstream"}'),
    (403, JSON, b'{"detail": "blocked"}'),
]


class Relay(BaseHTTPRequestHandler):
    def relay(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("content-length", 0)))
        proxy.paths.append(self.path)
        if proxy.own_answers and self.path != "/healthz":
            status, kind, content = proxy.own_answers.pop()
            headers = {"content-type": kind, "content-length": len(content), "location": "/login"}
        else:
            answer = proxy.upstream.request(self.command, self.path, content=body, headers=dict(self.headers))
            status, content = answer.status_code, answer.content
            headers = {name: value for name, value in answer.headers.items() if name != proxy.dropped_header}
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = relay


@pytest.fixture
def proxy(embedded_stack):
    """It gives its `own_answers` first, and then those of the API."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.upstream, server.own_answers, server.paths, server.dropped_header = embedded_stack.http, [], [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("answer", FOREIGN_ANSWERS, ids=lambda it: f"{it[0]} {it[1]}")
async def test_an_answer_of_a_proxy_is_an_outage_that_is_waited_out(proxy, embedded_stack, task, answer):
    proxy.own_answers = [answer] * 2
    async with Client(url=proxy.url, token=embedded_stack.token, timeout=0) as impatient:
        with pytest.raises(Unavailable, match=f"{proxy.url}/v1/commands answered {answer[0]}"):
            await impatient.send(command("register", task))
    async with Client(url=proxy.url, token=embedded_stack.token) as client:
        assert (await client.send(command("register", task))).outcome == "applied"


async def test_a_release_that_marks_nothing_is_still_told_from_its_proxy(proxy, embedded_stack, task):
    proxy.dropped_header = MARKER
    async with Client(url=proxy.url, token=embedded_stack.token) as client:
        proxy.own_answers = [(404, JSON, b'{"detail": "Not Found"}'), (429, JSON, b'{"detail": "slow down"}')]
        with pytest.raises(NotFound, match="is not registered"):
            await client.task(task)
        proxy.own_answers = [(200, HTML, b"<h1>Sign in</h1>"), (404, HTML, b"")]
        assert (await client.send(command("register", task))).outcome == "applied"
    async with Client(url=proxy.url, token="wrong") as stranger:
        with pytest.raises(NotAllowed):
            await stranger.task(task)


@pytest.mark.parametrize("path", ["/v1/tasks", "/v1/tries", "/nowhere", "/execution/variables/x"])
def test_every_answer_of_the_api_is_marked(embedded_stack, path):
    assert MARKER in embedded_stack.http.get(path).headers


async def test_an_address_where_nothing_listens_fails_without_waiting(task):
    async with Client(url=f"http://127.0.0.1:{free_port()}", token="t", timeout=3600) as client:
        with pytest.raises(Unavailable, match="cannot reach"):
            await client.task(task)


@pytest.mark.parametrize(("variable", "scheme"), [("http_proxy", "http"), ("all_proxy", "socks5")])
async def test_this_machine_is_never_reached_through_a_proxy(
    proxy, embedded_stack, task, monkeypatch, tmp_path, variable, scheme
):
    monkeypatch.setenv(variable, proxy.url.replace("http", scheme))
    monkeypatch.setenv("no_proxy", "")
    for host in ("127.0.0.1", "localhost"):
        async with Client(url=embedded_stack.url.replace("127.0.0.1", host), token=embedded_stack.token) as client:
            assert (await client.send(command("register", task))).accepted
    with Stack(tmp_path).http as http:
        assert http.get(f"{embedded_stack.url}/healthz").is_success
    assert proxy.paths == []


async def test_a_socks_proxy_is_supported_and_an_unknown_kind_is_named(monkeypatch):
    monkeypatch.setenv("all_proxy", f"socks5://127.0.0.1:{free_port()}")
    await Client(url="http://attemptlog.invalid", token="t").api.http.aclose()
    monkeypatch.setenv("all_proxy", f"gopher://127.0.0.1:{free_port()}")
    with pytest.raises(BadInput, match="all_proxy"):
        await Client(url="http://attemptlog.invalid", token="t").__aenter__()
