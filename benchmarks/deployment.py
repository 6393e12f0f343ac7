"""attemptlog under test: its processes, a plain Kafka producer, and a view of its tables."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from confluent_kafka import KafkaError, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from attemptlog.base.tokens import Tokens
from attemptlog.launcher import Child, free_port
from attemptlog.testing.stack import Stack
from attemptlog_events import Task
from benchmarks.database import Database
from benchmarks.failure import BenchmarkFailed, expect
from benchmarks.http_load import Attempt, attempt_calls
from benchmarks.stack import Servers
from benchmarks.usage import peak_megabytes

# The processes of `attemptlog dev --kafka`.
DEV_LAYOUT = "api+writer+scheduler+notifier,projector"
TASKS_PER_RUN = 100
TOKEN_SECONDS = 3600
_STALL_SECONDS = 120
_PRODUCER = {
    "partitioner": "murmur2",
    "acks": "all",
    "enable.idempotence": True,
    "linger.ms": 20,
    "delivery.report.only.error": True,
}


class Record(NamedTuple):
    key: str
    value: bytes


class Queued(NamedTuple):
    task: Task
    attempt_id: UUID


def record(kind: str, task: Task, **fields: Any) -> Record:
    return Record(task.key, msgspec.json.encode({"type": kind, "task": task, **fields}))


def nth_task(number: int) -> Task:
    run, position = divmod(number, TASKS_PER_RUN)
    return Task(f"warehouse_load_{run % 20}", f"scheduled__2026-01-01T00:00:00_{run:07}", f"copy_table_{position}")


def airflow_attempt(tokens: Tokens, attempt_id: UUID) -> Attempt:
    """With a token as Airflow signs it, which names no task. The token that a start hands back is never used."""
    return attempt_calls(attempt_id, tokens.mint_for_attempt(attempt_id, None, None, TOKEN_SECONDS))


class Deployment:
    def __init__(self, servers: Servers, stack: Stack, tables: Database) -> None:
        self.stack = stack
        self.tables = tables
        self.processes: dict[str, Child] = {}
        self.ports: list[int] = []
        self.tasks = 0
        self._servers = servers
        self._tokens = Tokens.from_settings(stack.settings)
        self._undelivered: list[KafkaError] = []
        address = {"bootstrap.servers": servers.bootstrap_servers}
        self._producer = Producer({**address, **_PRODUCER, "on_delivery": self._note_delivery})
        self._admin = AdminClient(dict(address))

    def close(self) -> None:
        """The Kafka clients would otherwise keep calling a broker that has gone."""
        del self._producer, self._admin

    def serve(self, layout: str) -> None:
        """Commas part the processes, and plus signs join the services of one: `api+writer,projector`."""
        for name in layout.split(","):
            roles = name.split("+")
            port = free_port() if self.ports or "api" not in roles else int(self.stack.url.rpartition(":")[2])
            unique = f"{name} {len(self.processes)}" if name in self.processes else name
            self.processes[unique] = self.stack.serve(*roles, port=port)
            if "api" in roles:
                self.ports.append(port)

    def stop(self, name: str) -> float:
        """Returns the process's peak memory, in megabytes."""
        child = self.processes.pop(name)
        peak = peak_megabytes(child.pid)
        child.stop()
        return peak

    def pids(self) -> dict[str, int]:
        return {name: child.pid for name, child in self.processes.items()} | self._servers.pids()

    def publish(self, records: Iterable[Record]) -> None:
        """Returns once the broker has acknowledged them all."""
        produce, topic = self._producer.produce, self.stack.commands_topic
        for key, value in records:
            try:
                produce(topic, value, key)
            except BufferError:
                self._flush()
                produce(topic, value, key)
        self._flush()

    def catch_up(self) -> int:
        """Waits until the tables' checkpoints cover every command, and returns how many they lacked at first."""
        published = sum(self.published().values())
        first = behind = published - self._projected()
        moved_at = time.monotonic()
        while behind > 0:
            time.sleep(0.005 if behind < 2000 else 0.05)
            if (now_behind := published - self._projected()) < behind:
                behind, moved_at = now_behind, time.monotonic()
            for child in self.processes.values():
                if child.poll() is not None:
                    raise child.failure("ended under load")
            if time.monotonic() - moved_at > _STALL_SECONDS:
                raise BenchmarkFailed(f"the tables have stayed {behind} commands behind for {_STALL_SECONDS} s")
        return max(first, 0)

    def published(self) -> dict[int, int]:
        """The number of commands in each partition."""
        partitions = range(self.stack.settings.partitions)
        end = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        latest = {TopicPartition(self.stack.commands_topic, partition): end for partition in partitions}
        return {at.partition: answer.result().offset for at, answer in self._admin.list_offsets(latest).items()}

    def new_tasks(self, count: int) -> Iterator[Task]:
        self.tasks += count
        return map(nth_task, range(self.tasks - count, self.tasks))

    def queue_tasks(self, count: int) -> list[Queued]:
        """One `import` each takes the place of register, schedule and queue. This is never timed."""
        tasks = list(self.new_tasks(count))
        self.publish(record("import", task, live={"try_number": 1, "state": "queued"}) for task in tasks)
        self.catch_up()
        ids = {Task(*row[:4]): UUID(str(row[4])) for row in self.live_rows(tasks, "attempt_id")}
        return [Queued(task, ids[task]) for task in tasks]

    def live_rows(self, tasks: Sequence[Task], columns: str) -> list[Any]:
        """Each row is the task's four columns, and then `columns`."""
        return self.tables.rows(
            f"SELECT dag_id, run_id, task_id, map_index, {columns} FROM task_instance "
            "JOIN unnest($1::text[], $2::text[], $3::text[]) wanted (dag_id, run_id, task_id) "
            "USING (dag_id, run_id, task_id)",
            *([getattr(task, name) for task in tasks] for name in ("dag_id", "run_id", "task_id")),
        )

    def queue(self, count: int) -> list[Attempt]:
        mint = self._tokens.mint_for_attempt
        return [
            attempt_calls(attempt_id, mint(attempt_id, task, 1, TOKEN_SECONDS))
            for task, attempt_id in self.queue_tasks(count)
        ]

    def queue_as_airflow(self, count: int) -> list[Attempt]:
        return [airflow_attempt(self._tokens, attempt_id) for _, attempt_id in self.queue_tasks(count)]

    def check(self, finished: int, heartbeats: int) -> None:
        totals = "SELECT count(*) FILTER (WHERE state = 'success'), sum(heartbeats)::bigint FROM task_instance"
        expect("successes and heartbeats in the tables", tuple(self.tables.rows(totals)[0]), (finished, heartbeats))

    def _projected(self) -> int:
        return int(self.tables.value("SELECT coalesce(sum(command_offset + 1), 0) FROM projector_checkpoint"))

    def _note_delivery(self, error: KafkaError | None, _: Message) -> None:
        if error is not None:
            self._undelivered.append(error)

    def _flush(self) -> None:
        if self._producer.flush(_STALL_SECONDS) or self._undelivered:
            raise BenchmarkFailed(f"Kafka did not take every command: {self._undelivered[:1] or 'timed out'}")


@contextmanager
def deployed(servers: Servers, layout: str, **settings: object) -> Iterator[Deployment]:
    with (
        servers.stack(**settings) as stack,
        closing(Database(servers.database_url, stack.settings.database_schema)) as tables,
        closing(Deployment(servers, stack, tables)) as deployment,
    ):
        deployment.serve(layout)
        yield deployment
