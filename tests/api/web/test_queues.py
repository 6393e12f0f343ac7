"""The queues in which tasks wait, as the overview and the workers' view get them."""

from attemptlog import Task
from tests.api.access.teams import bearer, mint


def test_a_queue_is_stuck_if_no_worker_would_take_its_first_task(stack, dag):
    served, unserved = f"{dag}-a", f"{dag}-b"
    capacity = {"queues": [served], "slots": 1, "allow": ["echo *"]}
    stack.http.put("/v1/executors", json={"name": dag, "timeout": 120, "capacity": capacity}).raise_for_status()
    echo, refused, far, urgent = (Task(dag, "run", it) for it in ("echo", "refused", "far", "urgent"))
    stack.bring(echo, "scheduled", queue=served, run={"argv": ["echo", "hello"]})
    stack.bring(refused, "scheduled", queue=served, run={"argv": ["false"]})
    stack.bring(far, "scheduled", queue=unserved, run={"argv": ["true"]})
    stack.bring(urgent, "scheduled", queue=unserved, run={"argv": ["true"]}, priority=5)

    def read():
        answer = stack.http.get("/ui/queues", headers=bearer(mint(stack, "read", dags=[dag]))).raise_for_status()
        return [
            (it["name"], it["waiting"], it["task"]["task_id"], it["no_taker"].partition(": ")[2].partition(".")[0])
            for it in answer.json()["queues"]
        ]

    assert read() == [(served, 2, "echo", ""), (unserved, 2, "urgent", f"no worker serves its queue '{unserved}'")]
    for task in (echo, far, urgent):
        stack.bring(task, "skipped")
    assert read() == [(served, 1, "refused", f"on {dag}, no --allow pattern admits its command")]
    stack.bring(refused, "skipped")
    assert read() == []
