"""The tasks that a token is limited to."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Final

from attemptlog_events import limits
from attemptlog_events.policy import DEFAULT_QUEUE
from attemptlog_events.state import TaskState

# With these, a token still fits the 8 KiB that proxies allow a header.
_MOST_NAMES = 64
_MOST_BYTES = 2048


@dataclass(frozen=True, slots=True)
class Reach:
    """A task is within it if its Dag matches one of `dags` and it is in one of `queues`. Empty means any."""

    dags: tuple[str, ...] = ()
    queues: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        names = (*self.dags, *self.queues)
        for name in names:
            if not (0 < len(name) <= limits.NAME_CHARACTERS and name.isprintable()):
                raise ValueError(f"a Dag pattern or a queue has 1 to {limits.NAME_CHARACTERS} printable characters")
        for pattern in self.dags:
            if "/" in pattern or "[" in pattern:
                raise ValueError(f"the Dag pattern {pattern!r} has a / or a [; its only wildcards are * and ?")
        if len(names) > _MOST_NAMES or len("".join(names).encode("unicode_escape")) > _MOST_BYTES:
            raise ValueError(f"a token takes {_MOST_NAMES} Dag patterns and queues at most, of {_MOST_BYTES} bytes")

    @property
    def is_limited(self) -> bool:
        return bool(self.dags or self.queues)

    def has_dag(self, dag_id: str) -> bool:
        return not self.dags or any(fnmatchcase(dag_id, pattern) for pattern in self.dags)

    def has_queue(self, queue: str | None) -> bool:
        return not self.queues or (queue or DEFAULT_QUEUE) in self.queues

    def has(self, state: TaskState) -> bool:
        return self.has_dag(state.task.dag_id) and self.has_queue(state.policy.queue)

    def covers(self, other: "Reach") -> bool:
        """Whether all that is within the other is sure to be within this one."""
        dags = not self.dags or (bool(other.dags) and all(map(self._covers_pattern, other.dags)))
        return dags and (not self.queues or (bool(other.queues) and set(other.queues) <= set(self.queues)))

    def _covers_pattern(self, theirs: str) -> bool:
        # Their * stands for any number of characters, so our ? must not match it.
        return any(fnmatchcase(theirs, ours.replace("?", "[!*]")) for ours in self.dags)

    def __str__(self) -> str:
        parts = (("the Dags", self.dags), ("the queues", self.queues))
        return " in ".join(f"{kind} {', '.join(names)}" for kind, names in parts if names) or "all tasks"


EVERYTHING: Final = Reach()
