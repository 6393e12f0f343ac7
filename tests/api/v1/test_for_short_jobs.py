"""What spares a short job requests and waits: tokens in offers, short logs, and news for the scheduler."""

import hashlib
from base64 import b64encode
from dataclasses import asdict, replace
from uuid import uuid4

from attemptlog.base.tokens import Tokens
from attemptlog.log.placement import partition_of
from tests.support.commands import command, running

RUN = {"argv": ["no-worker-admits-this"]}


def store(stack, *logs):
    listed = [
        {"attempt_id": str(it), "dispatch": number, "data": b64encode(data).decode()} for it, number, data in logs
    ]
    return stack.http.post("/v1/short-logs", json={"logs": listed})


def test_an_offer_brings_a_token_for_the_dispatch_that_its_claim_would_make(embedded_stack, task):
    stack, query = embedded_stack, {"queue": task.run_id}
    stack.send_all([command("register", task, run=RUN, queue=task.run_id), command("schedule", task)])
    stack.client.task(task, fresh=True)
    [offer] = stack.http.get("/v1/claimable", params=query | {"tokens": 60}).json()["attempts"]
    grant = Tokens.from_settings(stack.settings).verify(offer["token"])
    assert (str(grant.attempt_id), grant.task, grant.dispatch, grant.actor) == (offer["attempt_id"], task, 1, "test")
    assert grant.expires - grant.issued == 60
    assert "token" not in stack.http.get("/v1/claimable", params=query).json()["attempts"][0]


def test_short_logs_are_stored_with_their_digests_and_change_nothing_that_is_stored(embedded_stack, task):
    stack, other, data = embedded_stack, replace(task, task_id="other"), b"\xff\xfe?>done\n"
    assert store(stack).json() == {"stored": []}
    first, second = (stack.send_all(running(it))[-1].live.attempt_id for it in (task, other))
    logs = (first, 1, data), (second, 1, b""), (second, 2, b"no such dispatch"), (uuid4(), 1, b"no such attempt")
    for _ in range(2):
        assert store(stack, *logs).json()["stored"] == [True, True, False, False]
    assert store(stack, (first, 1, b"changed"), (second, 1, b"added")).json()["stored"] == [False, False]
    assert stack.http.get("/v1/logs/download", params=asdict(task)).content == data
    digest = {"attempt_id": first, "for_dispatch": 1, "sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}
    assert stack.send(command("log-digest", task, **digest)).outcome == "unchanged"
    assert store(stack, (first, 1, bytes(20_000))).status_code == 422


def test_a_short_log_of_a_forgotten_task_is_not_kept(embedded_stack, task):
    stack = embedded_stack
    store(stack)
    attempt = stack.send_all(running(task))[-1].live.attempt_id
    stack.send_all([command("finish", task, try_number=1, state="success"), command("forget", task)])
    stack.http.get("/v1/tasks", params={"fresh": True, "limit": 1}).raise_for_status()
    assert store(stack, (attempt, 1, b"secret")).json()["stored"] == [False]
    assert not (stack.folder / "logs" / str(attempt)).exists()


def test_a_pending_attempt_is_told_of_once_the_tables_show_it(embedded_stack, task):
    stack, home = embedded_stack, partition_of(task.key, embedded_stack.settings.partitions)
    stack.http.get("/v1/tasks", params={"fresh": True, "limit": 1}).raise_for_status()
    answer = stack.http.get("/v1/pending").json()
    stack.send(command("register", task, run=RUN, not_before="2100-01-01T00:00:00Z"))
    while (
        home
        not in (answer := stack.http.get("/v1/pending", params={"cursor": answer["cursor"], "wait": 4}).json())[
            "partitions"
        ]
    ):
        pass
    assert stack.client.task(task, fresh=False).state is None
    assert home not in stack.http.get("/v1/pending", params={"cursor": answer["cursor"]}).json()["partitions"]
    assert stack.http.get("/v1/pending", params={"cursor": "1..2"}).status_code == 422
