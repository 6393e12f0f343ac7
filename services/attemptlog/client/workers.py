"""What a worker says of itself, and how the API shows it."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from pydantic import BaseModel, Field

from attemptlog.client.admission import Allowed
from attemptlog.client.views import View
from attemptlog_events.fields import Count, Name, Text
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import State

_Texts = Annotated[list[Text], Field(max_length=200)]


class Capacity(BaseModel):
    """What an executor would take. `queues` and `slots` are None for one that announces only its name."""

    queues: Annotated[list[Name], Field(max_length=200)] | None = None
    slots: Count | None = None
    draining: bool = False
    allow: _Texts = []
    allow_cwd: _Texts = []
    allow_env: _Texts = []
    # Only their names.
    secrets: _Texts = []
    # Whether it runs what Airflow's executor dispatches.
    workloads: bool = False

    def allowed(self) -> Allowed:
        return Allowed(self.allow, self.allow_cwd, self.allow_env, self.secrets, self.workloads)


class WorkerTask(View):
    task: Task
    attempt_id: UUID
    try_number: int
    state: State | None


class WorkerView(Capacity, View):
    """A live executor."""

    name: str
    seen_at: datetime
    tasks: list[WorkerTask]


class Workers(View):
    workers: list[WorkerView]
