"""What the API, Airflow's executor and the workers that serve it agree on."""

from datetime import datetime
from hashlib import sha256
from typing import Final, Literal
from uuid import UUID

from pydantic import Field

from attemptlog.client.views import ExternalView, View
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import StateName

CLAIM_KEY_HEADER: Final = "attemptlog-claim-key"
_AIRFLOW_VERSIONS: Final = ("3.3", "3.4")


class DispatchView(View):
    """A dispatch that has not ended."""

    id: str
    task: Task
    external: ExternalView
    executor: str | None
    dispatched_at: datetime
    phase: Literal["waiting", "scheduled", "queued", "running", "restarting"]
    blocked_by: str | None = Field(description="The dispatch that must end first, while this one is waiting.")
    stored: bool = Field(description="Whether the mailbox has its workload.")
    attempt_id: UUID = Field(description="Of the task's live attempt, as are `dispatch` and `observed`.")
    dispatch: int
    observed: StateName | None

    @property
    def held(self) -> bool:
        return self.phase in ("running", "restarting")


class Dispatches(View):
    dispatches: list[DispatchView]


def fingerprint(claim_key: str) -> str:
    """How a worker's name ends. Anyone can read the name in a claim, but only that worker has the key."""
    return sha256(claim_key.encode()).hexdigest()[:24]


def objection_to_airflow(version: str) -> str | None:
    """Executors use parts of Airflow that change between minor releases, so no other is taken on trust."""
    if ".".join(version.split(".")[:2]) in _AIRFLOW_VERSIONS:
        return None
    return f"this release of attemptlog works with Airflow {' and '.join(_AIRFLOW_VERSIONS)}, and not with {version}"
