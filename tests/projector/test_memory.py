"""What a projector holds does not grow with the size of the tasks that it is told about."""

import tracemalloc

from attemptlog import Task
from attemptlog.projector import projector
from attemptlog_projections import projection, task_cache
from tests.support.commands import command
from tests.support.history import execute
from tests.tools.audit.streams import Stream

TASKS = [Task("etl", "run", f"large-{number}") for number in range(120)]
PAYLOAD = 60_000


async def test_small_decisions_about_large_rows_are_projected_in_portions(new_stack, adapter, monkeypatch):
    monkeypatch.setattr(projector, "_TRANSACTION_BYTES", 5 * PAYLOAD)
    monkeypatch.setattr(projection, "_PORTION_BYTES", 5 * PAYLOAD)
    stream = Stream(new_stack(adapter, partitions=2))
    await stream.run([command("register", task, run={"argv": ["x" * PAYLOAD]}) for task in TASKS])
    await stream.publish([command("mark", task, state="success") for task in TASKS])
    await stream.decide()
    real, peaks = projection.Projection.apply, []

    async def measured(*arguments):
        tracemalloc.start()
        try:
            await real(*arguments)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()

    monkeypatch.setattr(projection.Projection, "apply", measured)
    await stream.project()
    # Read at once, they would be held twice over: as rows, and decoded.
    assert max(peaks) < len(TASKS) * PAYLOAD
    assert await execute(stream.stack, "SELECT DISTINCT state FROM task_instance") == [("success",)]
    assert (await stream.audit()).findings == []


def test_the_cache_forgets_the_oldest_by_their_size(monkeypatch):
    monkeypatch.setattr(task_cache, "_GENERATION_BYTES", 10_000)
    cache = task_cache.TaskCache()
    for key in range(100):
        cache.put(key, "x" * 998)
    assert [key for key in range(100) if cache.get(key)] == list(range(80, 100))
    cache.put(99, "x" * PAYLOAD)
    assert cache.get(99) is None
