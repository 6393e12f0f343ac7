from dataclasses import replace

from prometheus_client import REGISTRY

from attemptlog import Client
from attemptlog.base.metrics import MOST_QUEUES, OTHER_QUEUES
from attemptlog.launcher import free_port
from attemptlog.writer import work_metrics
from tests.notifier.support import failing, serving
from tests.runtime.support import eventually, scrape, total
from tests.support.commands import OWNER, command, running

RUN = {"argv": ["true"]}


def counted(name, **labels):
    return total([sample for family in REGISTRY.collect() for sample in family.samples], name, **labels) or 0


async def test_a_writer_that_restores_from_the_log_counts_nothing_again(new_stack, task, monkeypatch):
    monkeypatch.setattr(work_metrics, "_named_queues", set())
    stack, queue = new_stack("embedded", partitions=1), task.run_id
    async with serving(stack.settings, "writer"), Client(settings=stack.settings) as client:
        await client.send_all([command("register", task, queue=queue), *failing(task)[1:]])
    for folder in (stack.folder / "writer").iterdir():
        folder.rename(stack.folder / "lost")
    async with serving(stack.settings, "writer"), Client(settings=stack.settings) as client:
        await client.send_all([failing(task)[-1], command("clear", task), command("mark", task, state="success")])
    assert counted("attemptlog_task_outcomes_total", queue=queue, outcome="failed") == 1
    assert counted("attemptlog_task_outcomes_total", queue=queue, outcome="succeeded") == 1
    assert counted("attemptlog_task_run_seconds_count", queue=queue) == 1


def test_the_work_is_measured_by_queue_without_a_notifier(new_stack, adapter, task):
    stack, port = new_stack(adapter), free_port()
    stack.serve("writer", port=port)
    stack.serve("projector", "api")
    stack.send_all([command("register", task, queue="gpu", retries=1, run=RUN), command("schedule", task)])
    stack.advance(100)
    api = int(stack.url.rpartition(":")[2])
    samples = eventually(lambda: scrape(api), lambda it: total(it, "attemptlog_queue_backlog", queue="gpu") == 1)
    assert total(samples, "attemptlog_queue_longest_wait_seconds", queue="gpu") >= 100
    assert total(samples, "attemptlog_queue_workers", queue="gpu") == 0

    worker = {"name": "w", "timeout": 600, "capacity": {"queues": ["gpu"], "slots": 1}}
    stack.http.put("/v1/executors", json=worker).raise_for_status()
    stack.send_all([command("queue", task), command("start", task, try_number=1, **OWNER)])
    stack.advance(1000)
    stack.send_all([command("heartbeat", task, try_number=1, **OWNER)])
    stack.send(command("finish", task, try_number=1, state="up_for_retry"))
    samples = eventually(lambda: scrape(port), lambda it: total(it, "attemptlog_task_retries_total", cause="worker"))
    assert total(samples, "attemptlog_task_outcomes_total") is None
    assert 100 <= total(samples, "attemptlog_task_wait_seconds_sum", queue="gpu", state="scheduled") < 1000
    assert 1000 <= total(samples, "attemptlog_task_run_seconds_sum", queue="gpu") < 1100
    samples = eventually(lambda: scrape(api), lambda it: total(it, "attemptlog_queue_backlog", queue="gpu") == 0)
    assert total(samples, "attemptlog_queue_workers", queue="gpu") == 1

    many = [replace(task, map_index=index) for index in range(MOST_QUEUES + 5)]
    stack.send_all([step for it in many for step in running(it, queue=f"q{it.map_index}", run=RUN)[:2]])
    samples = eventually(lambda: scrape(api), lambda it: total(it, "attemptlog_queue_backlog") == len(many))
    assert total(samples, "attemptlog_queue_backlog", queue=OTHER_QUEUES) == 5
    stack.send_all([command("mark", it, state="skipped") for it in many])
    samples = eventually(lambda: scrape(port), lambda it: total(it, "attemptlog_task_outcomes_total") == len(many))
    assert len({it.labels["queue"] for it in samples if "queue" in it.labels}) <= MOST_QUEUES + 1
