import json
import random
from dataclasses import asdict, replace

import jwt
import pytest

from attemptlog import Task
from attemptlog.base.tokens import Tokens
from attemptlog_events import limits
from tests.support.commands import OWNER, command, launch, retried_then_cleared, running


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def post(stack, body, scope="operator", subject="someone"):
    token = Tokens.from_settings(stack.settings).mint(subject, scope, 60)
    content = body if isinstance(body, bytes) else json.dumps(body)
    return stack.http.post("/v1/commands", content=content, headers=bearer(token))


def test_one_command_or_a_list_rejections_included(stack, task):
    assert post(stack, command("register", task)).json()["outcome"] == "applied"
    answers = post(
        stack, [command("queue", task), command("clear", task, typo=1), {}, command("schedule", task)]
    ).json()
    assert [it["reason"] for it in answers] == ["invalid_state", "invalid", "invalid", None]
    assert answers[1]["message"] == "typo: is not a known field"


def test_the_actor_is_the_tokens_subject(embedded_stack, task):
    assert post(embedded_stack, command("register", task, actor="the boss"), subject="eve").json()["actor"] == "eve"


def test_tries_lists_the_archive_then_the_live_attempt(stack, task):
    task = replace(task, run_id=f"{task.run_id}/100% 'naïve' \"💥\" &a=b", map_index=3)
    stack.send(command("register", task))
    assert stack.tries(task) == []
    decisions = stack.send_all(retried_then_cleared(task))
    tries = stack.tries(task)
    assert [(it["try_number"], it["state"], it["archive_reason"], it["stop_evidence"]) for it in tries] == [
        (1, "failed", "retry", "worker_report"),
        (2, "failed", "clear", "supervisor_ack"),
        (3, "success", None, "worker_report"),
    ]
    assert [it["attempt_id"] for it in tries] == list(dict.fromkeys(str(it.live.attempt_id) for it in decisions))
    assert stack.http.get("/v1/tries", params=asdict(task) | {"map_index": 4}).status_code == 404


def test_paging_gives_each_matching_task_once(stack, task):
    tasks = [replace(task, task_id=name, map_index=index) for name in ("B", "a", "é") for index in (-1, 2, 10)]
    stack.send_all([*(command("register", each) for each in tasks), command("schedule", tasks[4])])
    found, cursor = [], ""
    while cursor is not None:
        query = {"run_id": task.run_id, "state": "null", "limit": 3, "cursor": cursor, "fresh": True}
        page = stack.http.get("/v1/tasks", params=query).json()
        found += [(row["task_id"], row["map_index"]) for row in page["tasks"]]
        cursor = page["next_cursor"]
    assert found == [(each.task_id, each.map_index) for each in tasks if each != tasks[4]]


def test_an_attempt_id_stands_for_its_task(stack, task):
    attempt_id = str(stack.send_all(running(task))[-1].live.attempt_id)
    assert post(stack, {"type": "clear", "attempt_id": attempt_id}).json()["live"]["state"] == "restarting"
    assert post(stack, {"type": "clear", "attempt_id": "0" * 32}).status_code == 404


def test_scopes(embedded_stack, task):
    stack = embedded_stack
    stack.send_all(running(task)[:2])
    assert post(stack, command("queue", task), "read").status_code == 403
    assert post(stack, [command("queue", task), command("CLEAR", task)], "worker").status_code == 403
    assert post(stack, command("queue", task), "worker").json()["outcome"] == "applied"
    attempt = Tokens.from_settings(stack.settings).mint_for_attempt(stack.tries(task)[0]["attempt_id"], task, 1)
    assert stack.http.get("/v1/tasks", headers=bearer(attempt)).status_code == 403


def test_only_a_valid_token_opens_a_route(embedded_stack):
    stack, claims = embedded_stack, jwt.decode(embedded_stack.token, options={"verify_signature": False})
    expired = Tokens.from_settings(stack.settings).mint("late", "operator", -60)
    for token in ("junk", expired, jwt.encode(claims, "x" * 64, "HS512"), jwt.encode(claims, None, "none")):
        assert stack.http.get("/v1/tasks", headers=bearer(token)).status_code == 401
    anonymous = {"Authorization": ""}
    for path, methods in stack.http.get("/openapi.json", headers=anonymous).json()["paths"].items():
        for method in methods:
            status = stack.http.request(method, path.replace("{attempt_id}", "0" * 32), headers=anonymous).status_code
            assert status == (401 if path.startswith("/v1") else 200), path


@pytest.mark.parametrize(
    ("body", "status", "detail"),
    [
        (b"{", 400, "not JSON"),
        (b"[" * 10_000, 400, "not JSON"),
        (b"[1]", 400, "a JSON object or a list of them"),
        (b" " * (2 * 1024 * 1024 + 1), 413, "the body is over the limit"),
        ([{}] * 1001, 413, "at most 1000 commands"),
        ({"note": "x" * limits.COMMAND_BYTES}, 413, "a command is over the limit"),
    ],
    ids=["syntax", "nesting", "shape", "body", "list", "command"],
)
def test_past_a_limit_the_refusal_names_it(embedded_stack, body, status, detail):
    response = post(embedded_stack, body)
    assert response.status_code == status
    assert detail in response.json()["detail"]


def test_commands_at_every_limit_reach_the_tables(stack):
    rng = random.Random()

    def incompressible(length):
        return "".join(chr(rng.randrange(0x10000, 0x20000)) for _ in range(length))

    task = Task(incompressible(160), incompressible(170), incompressible(166), limits.INTEGER)
    name, text, last = incompressible(512), "\x01" * limits.TEXT_CHARACTERS, "9000-12-31T23:59:59.999999Z"
    payload = {"\0": "x" * (limits.PAYLOAD_BYTES - 400), "n": 2**1000}
    owner = {"hostname": name, "pid": limits.INTEGER}
    durations = dict.fromkeys(("retry_delay", "heartbeat_timeout", "queue_timeout"), limits.DURATION_SECONDS)
    commands = [
        command("register", task, retries=limits.RETRIES, logical_date=last, **durations),
        *launch(task)[:2],
        command("start", task, try_number=1, **owner),
        command("put-value", task, try_number=1, key=name, value=payload),
        command("finish", task, try_number=1, state="deferred", deferral=payload, timeout=limits.DURATION_SECONDS),
        command("resume", task, event=payload),
        command("queue", task, executor=name),
        command("start", task, try_number=1, **owner),
        command("finish", task, try_number=1, state="up_for_retry", end_date=last, error=text),
        command("register", task, run={"argv": ["\0" * 10_000]}),
    ]
    assert {it.outcome for it in stack.send_all([each | {"note": text} for each in commands])} == {"applied"}
    assert [(it["try_number"], it["error"]) for it in stack.tries(task)] == [(1, text), (2, None)]


def test_overload_and_a_missing_writer_give_503_and_sending_again_is_safe(new_stack, task):
    stack = new_stack(max_pending_commands=5, decision_timeout=0.5)
    stack.serve("api", "projector")
    refused = post(stack, [command("heartbeat", task, try_number=1, **OWNER)] * 6)
    assert (refused.status_code, "nothing was sent" in refused.text) == (503, True)
    register = command("register", task, command_id="once")
    unanswered = post(stack, register)
    assert (unanswered.status_code, "the outcome is unknown" in unanswered.text) == (503, True)
    stack.serve("writer")
    while (again := post(stack, register)).status_code == 503:
        pass
    assert again.json()["reason"] == "duplicate"


@pytest.mark.parametrize(("method", "path"), [("PUT", "/v1/executors"), ("POST", "/v1/attempt-tokens")])
def test_a_body_is_read_after_the_token_and_within_its_limit(embedded_stack, method, path):
    def status(body, **options):
        return embedded_stack.http.request(method, path, content=body, **options).status_code

    assert status(b"{", headers={"Authorization": ""}) == 401
    assert status(b" " * (2 * 1024 * 1024 + 1)) == 413
    assert status(b'{"name": "a", "timeout": NaN}') == 422


def test_a_misspelt_filter_is_refused(embedded_stack):
    answer = embedded_stack.http.get("/v1/tasks", params={"dagid": "etl"})
    assert (answer.status_code, answer.json()["detail"][0]["loc"]) == (422, ["query", "dagid"])
