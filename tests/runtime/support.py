"""Looking at a service from outside."""

import asyncio
import json
import time

import httpx
from prometheus_client.parser import text_string_to_metric_families


def eventually(read, holds=bool, seconds=90):
    deadline = time.monotonic() + seconds
    while not holds(value := read()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(0.1)
    return value


async def soon(read, holds=bool, seconds=90):
    deadline = time.monotonic() + seconds
    while not holds(value := await read()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        await asyncio.sleep(0.1)
    return value


def probe(port, path):
    """The status and the body; no status while nothing listens."""
    try:
        response = httpx.get(f"http://127.0.0.1:{port}{path}", timeout=30, verify=False)
    except httpx.TransportError as error:
        return None, repr(error)
    return response.status_code, response.text


def wait_until_ready(child, port):
    child.wait_until(lambda: probe(port, "/readyz")[0] == 200)


def scrape(port):
    status, text = probe(port, "/metrics")
    assert status == 200, text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total(samples, name, **labels):
    """None if no such sample is exported."""
    values = [it.value for it in samples if it.name == name and labels.items() <= it.labels.items()]
    return sum(values) if values else None


def log_lines(child):
    """Fails unless every line is JSON."""
    return [json.loads(line) for line in child.log.read_text().splitlines()]


def fatal_error(child, exit_status):
    assert child.wait(90) == exit_status, child.log_tail()
    last = log_lines(child)[-1]
    assert (last["level"], last["exit_status"]) == ("critical", exit_status)
    assert "exception" not in last
    return last["error"]
