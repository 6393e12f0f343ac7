"""What an attempt's token allows, and how it is renewed."""

import time
import uuid
from dataclasses import asdict, replace

import jwt
import pytest

from attemptlog.base.tokens import ATTEMPT_AUDIENCE, Tokens
from tests.api.execution.attempts import queued, refused, started
from tests.support.commands import OWNER, command

REFRESHED = "Refreshed-API-Token"


@pytest.fixture
def tokens(embedded_stack):
    return Tokens.from_settings(embedded_stack.settings)


def airflows_token(stack, attempt_id, **claims):
    now = int(time.time())
    claims = {"sub": str(attempt_id), "aud": ATTEMPT_AUDIENCE, "iat": now, "nbf": now, "exp": now + 600} | claims
    return jwt.encode(claims, stack.settings.jwt_secret.get_secret_value(), "HS512", {"kid": "not-used"})


def test_a_worker_gets_a_token_that_runs_the_attempt(embedded_stack, task, tokens):
    attempt = queued(embedded_stack, task)
    wanted = {"task": asdict(task), "attempt_id": str(attempt.id), "dispatch": 1}

    def mint(bearer, **fields):
        headers = {"Authorization": f"Bearer {bearer}"}
        return embedded_stack.http.post("/v1/attempt-tokens", json=wanted | fields, headers=headers)

    worker = tokens.mint("w", "worker", 600)
    attempt.token = mint(worker).json()["token"]
    assert attempt.run().status_code == 200
    longest = tokens.verify(mint(worker, lifetime=10**8).json()["token"])
    assert longest.expires - longest.issued == 7 * 86400
    assert mint(worker, dispatch=-1).status_code == 422
    assert [mint(bearer).status_code for bearer in (tokens.mint("r", "read", 600), attempt.token)] == [403, 403]


def test_only_the_attempts_own_valid_token_is_accepted(embedded_stack, task, tokens):
    attempt = started(embedded_stack, task)
    others = [
        started(embedded_stack, replace(task, task_id="other")).token,
        tokens.mint_for_attempt(attempt.id, task, 1, lifetime=-60),
        Tokens("x" * 64).mint_for_attempt(attempt.id, task, 1),
        airflows_token(embedded_stack, attempt.id, scope="callback"),
        embedded_stack.token,
        "banana",
    ]

    assert attempt.own("PUT", "heartbeat", OWNER, headers={"Authorization": ""}).status_code == 401
    for attempt.token in others:
        answers = attempt.run(), attempt.heartbeat(), attempt.report("failed"), attempt.own("PUT", "rtif", {})
        assert [answer.status_code for answer in answers] == [403] * 4
    assert attempt.row()["state"] == "running"


def test_airflows_workload_token_only_starts_and_is_exchanged_for_one_of_ours(stack, task):
    attempt = queued(stack, task)
    attempt.token = airflows_token(stack, attempt.id, scope="workload")

    assert REFRESHED in attempt.run().headers
    assert attempt.heartbeat().status_code == attempt.xcom("GET", "k").status_code == 403
    # The first answer was lost, so the run is sent again with the same token.
    attempt.token = attempt.run().headers[REFRESHED]

    grant = Tokens.from_settings(stack.settings).verify(attempt.token)
    assert (grant.task, grant.dispatch, grant.scope) == (task, 1, "execution")
    assert attempt.heartbeat().status_code == 204


def test_a_token_without_task_or_dispatch_finds_its_attempt_even_in_the_archive(stack, task):
    attempt = started(stack, task, retries=1)
    attempt.token = airflows_token(stack, attempt.id)

    assert attempt.xcom("POST", "k", json=1).status_code == 201
    assert attempt.report("up_for_retry").status_code == 204
    assert refused(attempt.heartbeat()) == (410, "not_found")


def test_airflows_token_needs_the_tables_only_for_an_attempt_that_was_queued_before_the_api_started(new_stack, task):
    stack = new_stack("embedded")
    without_tables = stack.serve("api", "writer")
    attempt = queued(stack, task)
    attempt.token = airflows_token(stack, attempt.id)
    assert attempt.run().status_code == 200

    without_tables.stop()
    stack.serve()
    assert attempt.heartbeat().status_code == 204


def test_an_unknown_attempt_is_404(embedded_stack, task, tokens):
    attempt = started(embedded_stack, task)
    attempt.id = uuid.uuid4()

    for named in (task, replace(task, task_id="unknown"), None):
        attempt.token = tokens.mint_for_attempt(attempt.id, named, None)
        assert {refused(it) for it in (attempt.run(), attempt.heartbeat(), attempt.report("failed"))} == {
            (404, "not_found")
        }


def test_a_token_near_its_end_is_refreshed_until_its_attempt_has_ended(embedded_stack, task, tokens):
    attempt = started(embedded_stack, task)
    assert REFRESHED not in attempt.heartbeat().headers
    attempt.token = tokens.mint_for_attempt(attempt.id, task, 1, lifetime=29)

    fresh = tokens.verify(attempt.heartbeat().headers[REFRESHED])
    assert (fresh.attempt_id, fresh.task, fresh.dispatch, fresh.expires - fresh.issued) == (attempt.id, task, 1, 600)
    assert REFRESHED in attempt.xcom("POST", "k", json=1).headers
    embedded_stack.send(command("clear", task))
    assert REFRESHED in attempt.heartbeat().headers
    attempt.report("server_terminated", **OWNER).raise_for_status()
    assert REFRESHED not in attempt.heartbeat().headers
    assert REFRESHED not in attempt.report("success", hostname="half an owner").headers


def test_a_finished_attempts_token_is_left_to_expire(embedded_stack, task, tokens):
    attempt = started(embedded_stack, task)
    short = attempt.token = tokens.mint_for_attempt(attempt.id, task, 1, lifetime=29)
    assert REFRESHED in attempt.report("success").headers
    attempt.token = short
    for answer in (attempt.heartbeat(), attempt.report("success"), attempt.xcom("POST", "k", json=1)):
        assert REFRESHED not in answer.headers
