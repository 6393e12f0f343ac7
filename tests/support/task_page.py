"""Finding one's way on a task's page."""

from dataclasses import asdict
from urllib.parse import urlencode

from attemptlog.task_logs.store import CHUNK_BYTES


def view_of(task, **params):
    return f"task?{urlencode(asdict(task) | params)}"


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def tabs(page):
    return page.get_by_role("navigation", name="Try selector").locator(".tab")


def wait_without_end(page):
    """The page gives up on a request after 15 s, which a slow machine may reach while a test holds one back."""
    page.evaluate("() => { AbortSignal.timeout = () => new AbortController().signal }")


def write_log(stack, task, content, offset=0):
    """To the live try's first dispatch."""
    data = content.encode() if isinstance(content, str) else content
    path = f"/v1/logs/{stack.tries(task)[-1]['attempt_id']}/1"
    for start in range(0, len(data), CHUNK_BYTES):
        stack.http.put(f"{path}/{offset + start}", content=data[start : start + CHUNK_BYTES]).raise_for_status()
