"""Revoking tokens."""

import asyncio
import socket
import time
import uuid
from dataclasses import replace

import httpx
import jwt
import pytest
from pydantic import SecretStr
from typer.testing import CliRunner

from attemptlog.base.errors import BadInput, NotAllowed
from attemptlog.base.revocation import Revocation
from attemptlog.base.tokens import Tokens, holder_of
from attemptlog.cli.app import app
from attemptlog.launcher import free_port
from attemptlog.runtime.http import listen
from attemptlog.runtime.services import running
from attemptlog_events.reach import Reach
from tests.api.access.teams import OWNER, attempt_token, bearer, mint
from tests.worker.support import eventually

SECRET = "s" * 64


@pytest.fixture
def cli(monkeypatch):
    """The command line in this process, which keeps its own logging and clock."""
    monkeypatch.setattr("attemptlog.cli.app.configure_logging", lambda *_, **__: None)
    monkeypatch.setattr("attemptlog.base.clock.follow", lambda _: None)

    def run(stack, *arguments, stdin=None):
        ran = CliRunner().invoke(app, [*arguments, "--data", str(stack.folder)], stdin, catch_exceptions=False)
        assert ran.exit_code == 0, ran.output
        return ran.stdout.strip()

    return run


def status(stack, token):
    return stack.http.get("/ui/session", headers=bearer(token)).status_code


def test_a_revoked_token_and_its_attempts_tokens_stop_and_others_go_on(served, cli, task):
    stack, other_task = served, replace(task, task_id="other")
    leaked, kept = (cli(stack, "token", "--subject", "fleet", "--queue", "default") for _ in range(2))
    ids = {it: stack.bring(it, "running", heartbeat_timeout=3600)["attempt_id"] for it in (task, other_task)}

    def heartbeat(of, token):
        return stack.http.put(f"/execution/task-instances/{ids[of]}/heartbeat", json=OWNER, headers=bearer(token))

    minted = attempt_token(stack, leaked, task, ids[task])
    others = attempt_token(stack, kept, other_task, ids[other_task])
    assert heartbeat(task, minted).status_code == 204
    cli(stack, "revoke", "-", "--note", "found in a chat", stdin=f"{leaked}\n")
    eventually(lambda: status(stack, leaked) == 401)
    assert "revoked" in stack.http.get("/v1/tasks", headers=bearer(leaked)).json()["detail"]
    assert heartbeat(task, minted).status_code == 403
    assert (status(stack, kept), heartbeat(other_task, others).status_code) == (200, 204)
    # A worker that is given a new token carries on with the same attempt.
    assert heartbeat(task, attempt_token(stack, kept, task, ids[task])).status_code == 204

    cli(stack, "revoke", "--subject", "fleet")
    replacement = mint(stack, "worker", "fleet")
    eventually(lambda: status(stack, kept) == 401)
    assert heartbeat(other_task, others).status_code == 403
    assert (status(stack, replacement), status(stack, stack.token)) == (200, 200)
    listed = cli(stack, "revoke", "--list", "-o", "jsonl").splitlines()
    assert ["found in a chat" in line for line in listed] == [True, False]
    assert leaked not in "".join(listed)


@pytest.mark.slow
async def test_every_replica_refuses_it_with_no_database_and_after_a_restart(unserved, cli, request):
    stack = unserved
    leaked = mint(stack)
    # Bound and not listening, so the database refuses every connection.
    closed = socket.socket()
    request.addfinalizer(closed.close)
    closed.bind(("127.0.0.1", 0))
    down = SecretStr(f"postgresql://nobody@127.0.0.1:{closed.getsockname()[1]}/down")
    settings = stack.settings.model_copy(update={"database_url": down})

    async def statuses(port):
        async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False) as http:
            return [(await http.get("/ui/session", headers=bearer(it))).status_code for it in (leaked, stack.token)]

    ports = [free_port() for _ in range(3)]

    def replica(port):
        return running(settings, ["api"], listen("127.0.0.1", port))

    async with replica(ports[0]), replica(ports[1]):
        assert [await statuses(port) for port in ports[:2]] == [[200, 200]] * 2
        await asyncio.to_thread(cli, stack, "revoke", leaked)
        async with asyncio.timeout(60):
            while [await statuses(port) for port in ports[:2]] != [[401, 200]] * 2:
                await asyncio.sleep(0.2)
    await asyncio.to_thread(cli, stack, "init")
    async with replica(ports[2]):
        assert await statuses(ports[2]) == [401, 200]


@pytest.mark.parametrize("more", [{"jti": "a" * 32}, {}])
def test_a_token_of_the_first_release_keeps_its_rights_until_it_is_revoked(more):
    tokens, now = Tokens(SECRET), int(time.time())
    claims = {"sub": "ana", "scope": "operator", "aud": "attemptlog", "iat": now, "nbf": now, "exp": now + 60}
    token = jwt.encode(claims | more, SECRET, "HS512")
    assert not tokens.verify(token).reach.is_limited
    tokens.revoked.add(Revocation(now, "bo", holder_of(token).issue.token_id))
    with pytest.raises(NotAllowed, match="revoked"):
        tokens.verify(token)


@pytest.mark.parametrize("revoked", [0, 1, 2])
def test_a_renewed_token_keeps_its_limits_and_falls_with_any_before_it(task, revoked):
    tokens, reach = Tokens(SECRET), Reach(("etl",))
    line = [tokens.mint("ana", "worker", 60, reach)]
    for _ in range(3):
        line.append(tokens.mint_for_attempt(uuid.uuid4(), task, 1, using=tokens.verify(line[-1])))
    assert (tokens.verify(line[-1]).reach, tokens.verify(line[-1]).actor) == (reach, "ana")
    for token in line:
        # These are the audiences of the first release, which would ignore the limits.
        with pytest.raises(jwt.InvalidAudienceError):
            jwt.decode(token, SECRET, ["HS512"], audience=["attemptlog", "urn:airflow.apache.org:task"])
    tokens.revoked.add(Revocation(time.time(), "bo", holder_of(line[revoked]).issue.token_id))
    with pytest.raises(NotAllowed, match="revoked"):
        tokens.verify(line[-1])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["revoke"], "give one of these"),
        (["revoke", "half.a-token"], "not a token"),
        (["revoke", "--subject", ""], "subject has 1 to"),
        (["token", "--dag-id", ""], "Dag pattern"),
        (["token", "--dag-id", "etl/*"], "only wildcards"),
        (["token", "--dag-id", "etl_[ab]"], "only wildcards"),
        (["token", "--scope", "operator", "--queue", "gpu"], "scope worker"),
    ],
)
def test_bad_input_is_named(new_stack, cli, arguments, cause):
    with pytest.raises(BadInput, match=cause):
        cli(new_stack("embedded"), *arguments)
