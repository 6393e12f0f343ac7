"""What names a task."""

from dataclasses import dataclass

from pydantic import ConfigDict, with_config

from attemptlog_events.fields import MapIndex, Name, Segment


@with_config(ConfigDict(extra="forbid", strict=True))
@dataclass(frozen=True, slots=True)
class Task:
    """One task instance."""

    dag_id: Segment
    run_id: Name
    task_id: Segment
    map_index: MapIndex = -1

    @property
    def key(self) -> str:
        """The Kafka key. It is unambiguous because only the run id may hold a slash."""
        return f"{self.dag_id}/{self.run_id}/{self.task_id}/{self.map_index}"

    @classmethod
    def from_key(cls, key: str) -> "Task":
        path, _, map_index = key.rpartition("/")
        return cls.parse(path, int(map_index))

    @classmethod
    def parse(cls, path: str, map_index: int = -1) -> "Task":
        """Reads `dag_id/run_id/task_id`."""
        dag_id, _, rest = path.partition("/")
        run_id, _, task_id = rest.rpartition("/")
        if not (dag_id and run_id and task_id):
            raise ValueError(f"a task is written dag_id/run_id/task_id, not {path!r}")
        return cls(dag_id, run_id, task_id, map_index)

    def __str__(self) -> str:
        index = "" if self.map_index == -1 else f"[{self.map_index}]"
        return f"{self.dag_id}/{self.run_id}/{self.task_id}{index}"
