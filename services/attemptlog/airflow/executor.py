"""What Airflow's scheduler calls. No method here waits for attemptlog."""

import socket
from collections.abc import Hashable, Sequence
from typing import Any

from airflow.configuration import conf
from airflow.executors import workloads
from airflow.executors.base_executor import BaseExecutor
from airflow.executors.workloads.types import state_class_for_key

from attemptlog.airflow.courier import Courier
from attemptlog.airflow.database import AirflowDatabase
from attemptlog.airflow.jobs import job_for, job_for_started
from attemptlog.airflow.options import Options, service_settings
from attemptlog.airflow.records import Job, News
from attemptlog.base.errors import BadInput

_FROM_3_4 = hasattr(BaseExecutor, "supported_workload_types")


class AttemptlogExecutor(BaseExecutor):  # type: ignore[misc]
    """Runs each workload inside a fenced hold, so that two attempts of a task never run at once."""

    if _FROM_3_4:
        supported_workload_types = frozenset(workloads.WorkloadType)
        supports_task_instance_uuid = True
    else:
        supports_callbacks = supports_connection_test = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # The latest job for each key. A deferral or a reschedule uses the key again.
        self._jobs: dict[Hashable, Job] = {}
        self._courier: Courier | None = None
        self._untold: list[News] = []

    def start(self) -> None:
        self._options = Options.read(conf, supervisor_waits_for_cleanup=_FROM_3_4)
        for warning in self._options.warnings():
            self.log.warning("The timeouts do not fit: %s", warning)
        name = f"airflow-scheduler:{socket.gethostname()}:{self.job_id}"
        self._courier = Courier(service_settings(conf), AirflowDatabase(), self._options, name)

    def _process_workloads(self, workload_items: Sequence[Any]) -> None:
        jobs = []
        for workload in workload_items:
            key = self.get_workload_key(workload) if _FROM_3_4 else workload.key
            self._dequeue(key)
            try:
                jobs.append(job_for(key, workload, self._options, self.jwt_generator))
            except BadInput as problem:
                self.log.error("%s cannot be run: %s", key, problem)
                self.fail(key, str(problem))
        self._hand_over(jobs)

    @property
    def slots_available(self) -> int:
        self._free_slots()
        return int(super().slots_available)

    @property
    def slots_occupied(self) -> int:
        self._free_slots()
        return int(super().slots_occupied)

    def sync(self) -> None:
        self._free_slots()
        untold, self._untold = self._untold, []
        for job, kind, info in untold:
            if self._jobs.get(job.key) is not job:
                continue
            if kind == "started":
                if job.theirs.is_one_off:
                    self.change_state(job.key, state_class_for_key(job.key).RUNNING, remove_running=False)
                continue
            del self._jobs[job.key]
            self.running.discard(job.key)
            # A workload that is still in our queue has made the news out of date.
            if not any(job.key in queue for queue in self._queues()):
                (self.success if kind == "success" else self.fail)(job.key, info)

    def try_adopt_task_instances(self, tis: Sequence[Any]) -> Sequence[Any]:
        """Adopts without asking attemptlog. The thread then finds each try's dispatch, makes one, or fails the try."""
        jobs, refused = [], []
        for ti in tis:
            key = self._key_of(ti)
            try:
                if ti.state == "queued":
                    workload = workloads.ExecuteTask.make(ti, generator=self.jwt_generator)
                    jobs.append(job_for(key, workload, self._options, self.jwt_generator))
                else:
                    jobs.append(job_for_started(key, ti))
                jobs[-1].adopted = True
            except (BadInput, ValueError) as problem:
                self.log.warning("%s cannot be adopted: %s", key, problem)
                refused.append(ti)
        self._hand_over(jobs)
        self.log.info("Adopted %d of the %d tasks that another scheduler left", len(jobs), len(tis))
        return refused

    def revoke_task(self, *, ti: Any) -> None:
        self._revoke(self._key_of(ti))

    def fail_connection_test(self, key: Any) -> None:
        self._revoke(key)

    def get_task_log(self, ti: Any, try_number: int) -> tuple[list[str], list[str]]:
        """Airflow asks only while the task is running."""
        from airflow.logging_config import get_remote_task_log

        from attemptlog.airflow.logs import REMOTE_TASK_LOG

        if get_remote_task_log() is REMOTE_TASK_LOG:
            # It has read the log already. Any source keeps Airflow from asking the worker, which serves none.
            return ["AttemptlogExecutor"], []
        return REMOTE_TASK_LOG.read("", ti)

    def end(self) -> None:
        """Running tasks go on, for another scheduler to adopt."""
        if self._courier is not None:
            self._courier.stop()

    def terminate(self) -> None:
        self.end()

    def _free_slots(self) -> None:
        """Whenever the scheduler counts them. It sleeps after a `sync` without events, and an ordinary end is none."""
        for news in self._courier.news() if self._courier else ():
            if news.kind not in ("settled", "gone"):
                self._untold.append(news)
            elif self._jobs.get(key := news.job.key) is news.job:
                self.running.discard(key)
                if news.kind == "gone":
                    del self._jobs[key]

    def _hand_over(self, jobs: list[Job]) -> None:
        assert self._courier is not None
        self._jobs |= {job.key: job for job in jobs}
        self.running.update(job.key for job in jobs)
        self._courier.take(jobs)

    def _revoke(self, key: Hashable) -> None:
        self._dequeue(key)
        self.running.discard(key)
        if (job := self._jobs.pop(key, None)) is not None:
            job.revoked = True

    def _key_of(self, ti: Any) -> Any:
        return self.get_task_key(ti) if _FROM_3_4 else ti.key

    def _dequeue(self, key: Hashable) -> None:
        for queue in self._queues():
            queue.pop(key, None)

    def _queues(self) -> list[dict[Hashable, Any]]:
        if _FROM_3_4:
            return list(self.executor_queues.values())
        return [self.queued_tasks, self.queued_callbacks, self.queued_connection_tests]
