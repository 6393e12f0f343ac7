"""Stock clients on real Kafka, while the services are killed under them."""

import json
import signal
import sys
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from confluent_kafka import Consumer

from attemptlog import SyncClient
from attemptlog.launcher import Child
from tests.notifier.support import Receiver
from tests.support.commands import command, launch, running

pytestmark = pytest.mark.slow

PAGER = Path(__file__).parents[2] / "examples/page_on_failure.py"
LAUNCH = ["scheduled", "queued", "started"]
STORY = [f"attemptlog.attempt.{it}" for it in ["registered", *LAUNCH, "retried", *LAUNCH, "failed"]]
TASKS_A_ROUND = 40


def failing_twice(task):
    fail = command("finish", task, state="up_for_retry")
    return [
        *running(task, retries=1, retry_delay=0),
        fail | {"try_number": 1},
        *launch(task, 2),
        fail | {"try_number": 2},
    ]


def test_a_consumer_group_and_a_webhook_miss_nothing(new_stack, task, tmp_path):
    receiver = Receiver()
    stack = new_stack("kafka", webhooks=json.dumps({"pager": receiver.webhook(types=["failed"])}))
    stack.serve("writer", wait=False)
    doomed_writer, doomed, frozen = stack.serve("writer", wait=False), stack.serve("notifier"), stack.serve("notifier")
    tasks, events = [], {}

    def publish_a_round():
        tasks.extend(replace(task, map_index=len(tasks)) for _ in range(TASKS_A_ROUND))
        client.publish([step for it in tasks[-TASKS_A_ROUND:] for step in failing_twice(it)])

    def join():
        settings = {"bootstrap.servers": stack.bootstrap_servers, "auto.offset.reset": "earliest"}
        consumer = Consumer(settings | {"group.id": stack.events_topic})
        consumer.subscribe([stack.events_topic])
        return closing(consumer)

    def consume_until(count):
        deadline = time.monotonic() + 200
        while len(events) < count:
            assert time.monotonic() < deadline, f"{len(events)} events of {count}"
            if (message := consumer.poll(0.2)) is not None and not message.error():
                event = json.loads(message.value())
                assert events.setdefault(event["id"], event) == event
                assert message.key().decode() == replace(task, map_index=event["data"]["task"]["map_index"]).key

    with SyncClient(stack.bootstrap_servers, settings=stack.settings, timeout=120) as client:
        with join() as consumer:
            publish_a_round()
            consume_until(100)
            publish_a_round()
            doomed_writer.kill()
            doomed.kill()
            frozen.send_signal(signal.SIGSTOP)
        stack.serve("notifier", wait=False)
        with join() as consumer:
            publish_a_round()
            consume_until(len(tasks) * len(STORY))
            frozen.send_signal(signal.SIGCONT)
            publish_a_round()
            consume_until(len(tasks) * len(STORY))

    stories = defaultdict(list)
    for event in events.values():
        stories[event["subject"]].append(event["type"])
    assert stories == {str(it): STORY for it in tasks}

    failures = {key for key, event in events.items() if event["type"] == STORY[-1]}
    argv = [sys.executable, PAGER, stack.bootstrap_servers, stack.events_topic]
    with receiver, Child(argv, log=tmp_path / "pages") as pager:
        pager.wait_until(lambda: {event["id"] for event in receiver.events} == failures)
        pager.wait_until(lambda: failures <= set(pager.log.read_text().split()))
    assert frozen.poll() is None
