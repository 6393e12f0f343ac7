"""Makes the requests of Airflow's supervisor keep attemptlog's promises. Like `airflow_entry.py`, which loads it,
it runs in the SDK's Python and imports nothing of ours."""

from __future__ import annotations

import importlib
import json
import math
import os
import select
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

import tenacity

# A proxy's answers have neither of the headers that the Execution API's have.
_OURS = ("attemptlog-answer", "airflow-api-version")
_LONGEST_PAUSE = 5


class Requests:
    """`lease` is for how many seconds the task may run after an acknowledged sign of life was sent."""

    def __init__(self, lease: float, on_lease_end: Callable[[], None]) -> None:
        self.started = False
        self.withheld_report = False
        self._lease = lease
        self._lease_ends = math.inf
        self._on_lease_end = on_lease_end
        self._stopped = False
        self._http: Any = None
        # The SDK replaces signal handlers, but Python writes to this pipe whichever one is set.
        self._signals, noting = os.pipe()
        os.set_blocking(noting, False)
        signal.set_wakeup_fd(noting, warn_on_full_buffer=False)
        os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))

    def take_over(self, client_class: Any) -> None:
        send = client_class.request
        # httpx, or from SDK 1.4 httpx2.
        self._http = importlib.import_module(client_class.__base__.__module__.partition(".")[0])

        def request(client: object, method: str, url: object, **options: Any) -> object:
            return self._request(lambda: send(client, method, url, **options), str(url), options)

        client_class.request = request
        threading.Thread(target=self._watch_lease, daemon=True).start()

    def _request(self, send: Callable[[], object], url: str, options: dict[str, Any]) -> object:
        action = url.rpartition("/")[2] if url.lstrip("/").startswith("task-instances/") else None
        if action == "state" and self._was_stopped() and not _acknowledges_a_stop(options):
            # An operator whose `on_kill` makes it return has not succeeded. The worker reports what happened.
            self.withheld_report = True
            return self._http.Response(204)
        if action == "heartbeat":
            return self._heartbeat(send)
        sent_at = time.monotonic()
        answer = tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._is_outage),
            wait=tenacity.wait_random_exponential(0.1, min(_LONGEST_PAUSE, self._lease / 8)),
        )(send)
        if action == "run":
            self.started, self._lease_ends = True, sent_at + self._lease
        elif action == "state":
            self._lease_ends = math.inf
        return answer

    def _heartbeat(self, send: Callable[[], object]) -> object:
        """The SDK would give up after a number of lost ones. Only the lease says when to."""
        sent_at = time.monotonic()
        try:
            answer = send()
        except self._http.HTTPError as error:
            if self._is_outage(error):
                return self._http.Response(204)
            raise
        self._lease_ends = sent_at + self._lease
        return answer

    def _is_outage(self, error: BaseException) -> bool:
        if isinstance(error, self._http.HTTPStatusError):
            return bool(error.response.status_code >= 500 or not any(name in error.response.headers for name in _OURS))
        return isinstance(error, self._http.RequestError)

    def _was_stopped(self) -> bool:
        while select.select([self._signals], [], [], 0)[0]:
            self._stopped |= not {signal.SIGTERM, signal.SIGINT}.isdisjoint(os.read(self._signals, 4096))
        return self._stopped

    def _watch_lease(self) -> None:
        while time.monotonic() < self._lease_ends:
            time.sleep(0.1)
        self._on_lease_end()


def _acknowledges_a_stop(options: dict[str, Any]) -> bool:
    return bool((options.get("json") or json.loads(options["content"]))["state"] == "server_terminated")
