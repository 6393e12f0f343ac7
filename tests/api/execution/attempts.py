"""A stand-in for a worker: it calls /execution/ as one attempt."""

from dataclasses import asdict

from attemptlog.api.execution.versions import CHANGES, NEWEST
from attemptlog.base.tokens import Tokens
from tests.support.commands import OWNER, command

VERSIONS = sorted(CHANGES)
OLDEST = VERSIONS[0]
NOW = "2026-01-01T00:00:00Z"
DEFERRED = {"classpath": "a.Trigger", "trigger_kwargs": {}, "next_method": "done"}


class Attempt:
    def __init__(self, stack, task, live, version=NEWEST):
        self.stack, self.task, self.id, self.version = stack, task, live.attempt_id, version
        self.token = Tokens.from_settings(stack.settings).mint_for_attempt(self.id, task, live.dispatch)

    def call(self, method, path, headers=(), **request):
        given = {"Authorization": f"Bearer {self.token}", "Airflow-API-Version": self.version} | dict(headers)
        return self.stack.http.request(method, f"/execution/{path}", headers=given, timeout=120, **request)

    def own(self, method, action, body=None, **request):
        return self.call(method, f"task-instances/{self.id}/{action}", json=body, **request)

    def run(self, **fields):
        return self.own("PATCH", "run", {"state": "running", "unixname": "me", "start_date": NOW} | OWNER | fields)

    def heartbeat(self, **fields):
        return self.own("PUT", "heartbeat", OWNER | fields)

    def report(self, state, **fields):
        return self.own("PATCH", "state", {"state": state} | fields)

    def xcom(self, method, key, of=None, params=(), **request):
        task = of or self.task
        params = dict(params) | ({"map_index": task.map_index} if task.map_index >= 0 else {})
        return self.call(method, f"xcoms/{task.dag_id}/{task.run_id}/{task.task_id}/{key}", params=params, **request)

    def row(self):
        return self.stack.http.get("/v1/tries", params=asdict(self.task) | {"fresh": True}).json()["task"]


def queued(stack, task, version=NEWEST, **policy):
    return requeued(stack, task, command("register", task, **policy), version=version)


def requeued(stack, task, *first, version=NEWEST):
    """Sends these commands, then takes the task's live attempt to queued."""
    decision = stack.send_all([*first, command("schedule", task), command("queue", task)])[-1]
    assert decision.outcome == "applied", decision
    return Attempt(stack, task, decision.live, version)


def started(stack, task, version=NEWEST, **policy):
    attempt = queued(stack, task, version, **policy)
    attempt.run().raise_for_status()
    return attempt


def refused(response):
    """The status and reason of a refusal, whose content type SDKs compare exactly."""
    assert response.headers["content-type"] == "application/json"
    return response.status_code, response.json()["detail"]["reason"]
