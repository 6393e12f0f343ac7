"""Tokens with limits, and a team that has something behind every route."""

import uuid
from dataclasses import asdict, dataclass, replace

from attemptlog import Task
from attemptlog.base.tokens import Tokens
from attemptlog.client.dispatches import fingerprint
from attemptlog_events.reach import Reach
from tests.support.commands import command

OWNER = {"hostname": "test-worker", "pid": 1}
CLAIM_KEY = "the claimant's key"
_PATIENT = {"heartbeat_timeout": 3600}


def mint(stack, scope="operator", subject="someone", dags=(), queues=()):
    return Tokens.from_settings(stack.settings).mint(subject, scope, 3600, Reach(tuple(dags), tuple(queues)))


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def ask_for_attempt_token(stack, token, task, attempt_id):
    body = {"task": asdict(task), "attempt_id": str(attempt_id), "dispatch": 1}
    return stack.http.post("/v1/attempt-tokens", json=body, headers=bearer(token))


def attempt_token(stack, token, task, attempt_id):
    return ask_for_attempt_token(stack, token, task, attempt_id).raise_for_status().json()["token"]


@dataclass
class Team:
    """All that it stores has its name in it. Until `set_to_work`, nothing of it exists."""

    name: str

    def __post_init__(self):
        self.task = Task(f"{self.name}_daily", f"{self.name}-run", f"{self.name}-load")
        self.attempt_id = str(uuid.uuid4())
        self.worker = f"{self.name}-host:1:{fingerprint(CLAIM_KEY)}"
        self.workload = f"{self.name}-workload"

    def set_to_work(self, stack):
        name, policy = self.name, {"queue": self.name, **_PATIENT}
        token = bearer(mint(stack, "worker", name, [f"{name}_*"], [name]))
        announcement = {"name": self.worker, "timeout": 3600, "capacity": {"queues": [name], "allow": [f"{name} *"]}}
        stack.http.put("/v1/executors", json=announcement, headers=token).raise_for_status()

        self.attempt_id = str(stack.bring(self.task, "running", locks={f"{name}-lock": 1}, **policy)["attempt_id"])
        values = [
            command("put-value", self.task, attempt_id=self.attempt_id, kind=kind, key="result", value=name)
            for kind in ("xcom", "result")
        ]
        assert all(it.accepted for it in stack.send_all(values))
        stack.http.put(f"/v1/logs/{self.attempt_id}/1/0", content=f"{name}\n", headers=token).raise_for_status()

        waiting, offered, lost, external = (replace(self.task, task_id=f"{name}-{it}") for it in range(4))
        stack.bring(waiting, "scheduled", locks={f"{name}-lock": 1}, **policy)
        stack.bring(offered, "scheduled", run={"argv": [name]}, queue="shared")
        stack.bring(lost, "running", **policy)
        assert stack.send(command("orphan", lost)).accepted

        stack.http.put(f"/v1/workloads/{self.workload}", params=asdict(external), content=name).raise_for_status()
        named = {"id": uuid.uuid4(), "try_number": 1}
        policy |= {"run": {"workload": self.workload}}
        steps = [
            command("dispatch", external, command_id=self.workload, external=named, policy=policy),
            command("queue", external, executor=self.worker),
            command("start", external, try_number=1, **OWNER),
        ]
        assert all(it.accepted for it in stack.send_all(steps))
        stack.http.get("/v1/tasks", params={"fresh": True}).raise_for_status()
