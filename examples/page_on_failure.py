"""Pages someone for every task that fails for good. Usage: page_on_failure.py BOOTSTRAP_SERVERS [TOPIC]

It is an ordinary consumer group, and imports nothing of attemptlog.
"""

import json
import sys
from typing import Any

from confluent_kafka import Consumer


def page(event: dict[str, Any]) -> None:
    """An event can come twice, so give its id to the pager as the key by which to merge alerts."""
    data = event["data"]
    print(f"{event['id']} {event['subject']!r} failed ({data['cause']}): {data.get('error')!r}", flush=True)


def consume(bootstrap_servers: str, topic: str = "attemptlog.events") -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap_servers,
            "group.id": f"{topic}.pager",
            "auto.offset.reset": "earliest",
            # So that an event counts as read only once it has been handled.
            "enable.auto.offset.store": False,
        }
    )
    consumer.subscribe([topic])
    try:
        while True:
            if (message := consumer.poll(1)) is None:
                continue
            if message.error():
                print(message.error(), file=sys.stderr)
                continue
            event = json.loads(message.value())
            if event["type"] == "attemptlog.attempt.failed":
                page(event)
            consumer.store_offsets(message)
    finally:
        consumer.close()


if __name__ == "__main__":
    consume(*sys.argv[1:])
