"""Publishing with a plain Kafka client. Usage: plain_kafka_publisher.py BOOTSTRAP_SERVERS RUN_ID"""

import json
import sys

from confluent_kafka import Producer


def schedule_nightly_load(bootstrap_servers: str, run_id: str, topic: str = "attemptlog.commands") -> None:
    # Any partitioner works. This one saves the writer from forwarding.
    producer = Producer(
        {"bootstrap.servers": bootstrap_servers, "enable.idempotence": True, "partitioner": "murmur2_random"}
    )
    task = {"dag_id": "etl", "run_id": run_id, "task_id": "load"}
    errors = []
    for command in ({"type": "register", "retries": 2}, {"type": "schedule"}):
        value = json.dumps({**command, "task": task, "command_id": f"nightly-{command['type']}"})
        producer.produce(topic, value, f"etl/{run_id}/load/-1", on_delivery=lambda error, _: errors.append(error))
    if producer.flush(30) or any(errors):
        raise RuntimeError(f"the commands were not all stored: {errors}")


if __name__ == "__main__":
    schedule_nightly_load(*sys.argv[1:])
