"""What the routes that need no token tell."""

import asyncio

import httpx

from attemptlog.base import halts
from attemptlog.runtime.http import listen
from attemptlog.runtime.services import running


async def test_the_api_names_a_halted_partition_but_not_the_task(new_stack):
    stack = new_stack("embedded")
    address = httpx.URL(stack.url)
    halts.halt("projector", 1, "decision 7 of partition 1, on halted-dag/r1/bonus/-1: no such row")
    try:
        async with running(stack.settings, ["api"], listen(address.host, address.port)):
            ready, metrics = [await asyncio.to_thread(stack.http.get, it) for it in ("/readyz", "/metrics")]
    finally:
        halts.resume("projector", 1)
    assert any(it.startswith("projector: partition 1") for it in ready.json()["halted"])
    assert "halted-dag" not in ready.text + metrics.text
