import time
import uuid
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta

import jwt
import pytest

from attemptlog.base.tokens import Tokens
from attemptlog.task_logs.store import CHUNK_BYTES
from tests.support.commands import command, running
from tests.worker.support import log_page


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def tokens(stack):
    return Tokens.from_settings(stack.settings)


@pytest.fixture
def put(stack, tokens):
    def put(path, data=b"x", token=None):
        headers = bearer(token or tokens.mint("w", "worker", 600))
        return stack.http.put(f"/v1/logs/{path}", content=data, headers=headers)

    return put


def minted_earlier(stack, token, seconds):
    claims = jwt.decode(token, options={"verify_signature": False})
    claims["iat"] = int(time.time()) - seconds
    return jwt.encode(claims, stack.settings.jwt_secret.get_secret_value(), "HS512")


def test_the_route_tells_an_empty_log_from_an_unknown_one(stack, task, tokens, put):
    attempt = stack.send_all(running(task))[-1].live.attempt_id
    stack.tries(task)
    assert log_page(stack, task) == {"try_number": 1, "text": "", "next_offset": 0, "complete": False}
    for query in (
        asdict(task) | {"try_number": 2},
        asdict(task) | {"try_number": 0},
        asdict(replace(task, task_id="x")),
    ):
        assert stack.http.get("/v1/logs", params=query).status_code == 404
    assert put(f"{attempt}/1/0", token=tokens.mint("r", "read", 60)).status_code == 403
    assert put(f"{attempt}/1/0", bytes(CHUNK_BYTES + 1)).status_code == 413
    stack.send(command("finish", task, try_number=1, state="success"))
    stack.tries(task)
    assert log_page(stack, task) == {"try_number": 1, "text": "", "next_offset": 0, "complete": True}


def test_a_worker_cannot_change_the_log_of_an_archived_try(stack, task, put):
    attempt = stack.send_all(running(task, retries=1))[-1].live.attempt_id
    stack.send(command("finish", task, try_number=1, state="up_for_retry"))
    for _ in range(2):
        assert put(f"{attempt}/1/0?last=true", b"true").status_code == 204
    for path in ("1/0?last=true", "1/0", "1/2", "1/4", "1/9?last=true", "2/0"):
        assert put(f"{attempt}/{path}", b"lies").status_code == 409
    assert put(f"{uuid.uuid4()}/1/0").status_code == 404
    assert log_page(stack, task, try_number=1)["text"] == "true"


def test_long_after_the_end_only_the_worker_that_ran_a_try_can_add_to_its_log(stack, task, tokens, put):
    attempt = stack.send_all(running(task))[-1].live.attempt_id
    assert put(f"{attempt}/1/0", b"one").status_code == 204
    an_hour_ago = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
    stack.send_all(
        [command("finish", task, try_number=1, state="success", end_date=an_hour_ago), command("clear", task)]
    )
    stack.tries(task)
    minted_now = tokens.mint_for_attempt(attempt, task, 1)
    assert put(f"{attempt}/1/0", b"one").status_code == 204
    assert [put(f"{attempt}/1/3", token=token).status_code for token in (None, minted_now)] == [409, 409]
    late = put(f"{attempt}/1/3", b"two", minted_earlier(stack, minted_now, 7200))
    assert late.status_code == 204 and "Refreshed-API-Token" not in late.headers
    assert log_page(stack, task, try_number=1)["text"] == "onetwo"


def test_an_attempts_token_stores_only_its_own_log_and_is_renewed_while_it_runs(stack, task, tokens, put):
    attempt = stack.send_all(running(task))[-1].live.attempt_id
    stack.tries(task)
    token = minted_earlier(stack, tokens.mint_for_attempt(attempt, task, 1), 300)
    assert [put(path, token=token).status_code for path in (f"{attempt}/2/0", f"{uuid.uuid4()}/1/0")] == [403, 403]
    renewed = put(f"{attempt}/1/0", b"", token).headers["Refreshed-API-Token"]
    assert tokens.verify(renewed).expires > tokens.verify(token).expires
    assert put(f"{attempt}/1/0", token=renewed).status_code == 204


def test_a_log_can_be_downloaded_searched_and_read_backwards(stack, task, put):
    task = replace(task, task_id='lo"ad €')
    attempt = stack.send_all(running(task))[-1].live.attempt_id
    stack.tries(task)
    data = b"\xff\x1b[31mone\r\nan Error here\nthe last line\n"
    put(f"{attempt}/1/0", data).raise_for_status()

    def get(route, **query):
        return stack.http.get(f"/v1/logs/{route}", params=asdict(task) | query).raise_for_status()

    download = get("download")
    assert download.content == data
    assert download.headers["Content-Disposition"] == 'attachment; filename="lo_ad__-try-1.log"'
    lines = [{"offset": 11, "text": "an Error here"}]
    assert get("search", q="error").json() == {"try_number": 1, "lines": lines, "next_offset": None}
    end = get("earlier", limit=20).json()
    assert (end["text"], end["offset"], end["next_offset"]) == ("the last line\n", 25, len(data))
    assert get("earlier", before=25, limit=20).json()["text"] == "an Error here\n"
    assert stack.http.get("/v1/logs/download", params=asdict(task), headers=bearer("x")).status_code == 401
