"""A reverse proxy that serves a stack under a path prefix, and can play a service that is down or hung."""

import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

PREFIX = "/tools/attemptlog"
_HOP_BY_HOP = {"connection", "content-length", "keep-alive", "transfer-encoding"}


class ReverseProxy(ThreadingHTTPServer):
    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream = urlsplit(upstream).netloc
        self.url = f"http://127.0.0.1:{self.server_port}{PREFIX}"
        self.fault = None
        # Set while a request hangs, so that a test can wait for one.
        self.holding = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()

    @contextmanager
    def failing(self, how, paths=("/ui/", "/v1/")):
        """Within the block, requests for these paths fail. The page's own files are always served.

        `down` drops the connection, `bad_gateway` answers 502, and `hung` holds a request until the block ends.
        `unanswered` passes it on and drops the answer.
        """
        over = threading.Event()
        self.fault = (how, paths, over)
        try:
            yield
        finally:
            self.fault = None
            self.holding.clear()
            over.set()


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.path.startswith(f"{PREFIX}/"):
            return self.send_error(404)
        path = self.path.removeprefix(PREFIX)
        how, paths, over = self.server.fault or (None, (), None)
        if path.startswith("/ui/static/") or not path.startswith(paths):
            how = None
        if how == "hung":
            self.server.holding.set()
            over.wait()
        # The browser may have given up meanwhile.
        with suppress(ConnectionError):
            if how == "bad_gateway":
                self.send_error(502)
            elif how != "down":
                self.pass_on(path, body, answer=how != "unanswered")
        return None

    def pass_on(self, path, body, answer):
        headers = dict(self.headers) | {"Host": self.server.upstream, "X-Forwarded-Host": self.headers["Host"]}
        with closing(HTTPConnection(self.server.upstream, timeout=60)) as upstream:
            upstream.request(self.command, path, body, headers)
            response = upstream.getresponse()
            content = response.read()
        if answer:
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in _HOP_BY_HOP:
                    self.send_header(name, value)
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = relay

    def log_message(self, *arguments):
        pass
