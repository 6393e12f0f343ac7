"""Testing a publisher of your own against a real stack. The fixture comes with attemptlog."""

from attemptlog import Task
from examples.plain_kafka_publisher import schedule_nightly_load


def test_the_nightly_load_is_scheduled_once_however_often_it_is_published(attemptlog_stack):
    stack, task = attemptlog_stack, Task("etl", "nightly-1", "load")

    schedule_nightly_load(stack.bootstrap_servers, task.run_id, stack.commands_topic)
    row = stack.wait_for(task, "scheduled")
    assert (row["try_number"], row["max_tries"]) == (1, 2)

    schedule_nightly_load(stack.bootstrap_servers, task.run_id, stack.commands_topic)
    decision = stack.send({"type": "queue", "task": task})
    assert (decision.outcome, str(decision.live.attempt_id)) == ("applied", row["attempt_id"])
