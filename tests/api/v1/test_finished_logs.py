from hashlib import sha256

from attemptlog.base.tokens import Tokens
from tests.support.commands import command, running


def test_the_last_chunk_puts_the_digest_into_the_stream(stack, task):
    retry = command("finish", task, try_number=1, state="up_for_retry")
    attempt = str(stack.send_all([*running(task, retries=1), retry])[0].live.attempt_id)
    worker = {"Authorization": f"Bearer {Tokens.from_settings(stack.settings).mint('w', 'worker', 600)}"}
    stack.http.put(f"/v1/logs/{attempt}/1/0", content=b"one\n", headers=worker).raise_for_status()
    for _ in range(2):
        stack.http.put(f"/v1/logs/{attempt}/1/4?last=true", content=b"two\n", headers=worker).raise_for_status()
    first, resent = (it for it in stack.client.decisions(task, fresh=True) if it.type == "log-digest")
    digest = {"attempt_id": attempt, "sha256": sha256(b"one\ntwo\n").hexdigest(), "size": 8}
    assert ([(it.try_number, it.value) for it in first.events], first.actor) == ([(1, digest)], "w")
    assert resent.outcome == "unchanged"
    forged = command("log-digest", task, for_dispatch=2, **digest)
    assert stack.http.post("/v1/commands", json=forged, headers=worker).status_code == 403
