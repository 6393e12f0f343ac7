"""Real jobs under `attemptlog worker`, cleared at random. Their exclusive locks witness any overlap."""

import psutil

from attemptlog import Task
from tests.chaos.cluster import JOBS
from tests.support.commands import command
from tests.worker.support import Witness

HEARTBEAT_TIMEOUT = 5
_POLICY = {"heartbeat_timeout": HEARTBEAT_TIMEOUT, "queue_timeout": 10, "retries": 100, "retry_delay": 0}


class Jobs:
    def __init__(self, folder):
        self._witnesses = {Task("jobs", "run", f"job-{it}"): Witness(folder / f"job-{it}") for it in range(JOBS)}
        self.tasks = list(self._witnesses)

    def registrations(self):
        # They linger after SIGTERM, some for longer than the workers' grace, and never succeed by themselves.
        return [
            command("register", task, run={"argv": witness.argv(linger=1.2, last_try=10**9)}, **_POLICY)
            for task, witness in self._witnesses.items()
        ]

    def latest(self):
        """The first process of each job's latest attempt."""
        return {task: starts[-1].pid for task, it in self._witnesses.items() if (starts := it.events("start"))}

    def running_under(self, worker):
        try:
            processes = {process.pid for process in psutil.Process(worker.child.pid).children(recursive=True)}
        except psutil.NoSuchProcess:
            return {}
        return {task: pid for task, pid in self.latest().items() if pid in processes}

    def started_since(self, earlier):
        return [task for task, pid in self.latest().items() if pid != earlier.get(task)]

    def attempts(self):
        return sum(len(witness.events("start")) for witness in self._witnesses.values())

    def violations(self):
        for task, witness in self._witnesses.items():
            for event in witness.events("overlap"):
                yield f"try {event.try_number} of {task} began while an earlier attempt still ran"
            tries = [event.try_number for event in witness.events("start")]
            if tries != sorted(set(tries)):
                yield f"{task} ran a try twice or out of order: {tries}"
