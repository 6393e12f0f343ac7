"""Metrics, shutdown, token keys and bad settings, on served processes."""

import re
import secrets
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from attemptlog.base.tokens import Tokens
from attemptlog.launcher import free_port
from tests.runtime.acls import OPERATIONS_PAGE
from tests.runtime.support import eventually, fatal_error, probe, scrape, total, wait_until_ready
from tests.runtime.test_alerts import rules
from tests.support.commands import OWNER, command, running

pytestmark = pytest.mark.slow


def port_of(stack):
    return httpx.URL(stack.url).port


def test_lag_shows_with_no_writer_and_shutdown_answers_requests_in_flight(new_stack, task):
    stack = new_stack(decision_timeout=60)
    writer_port = free_port()
    writer, api = stack.serve("writer", port=writer_port, wait=False), stack.serve("api")
    wait_until_ready(writer, writer_port)

    def gauge(name):
        return total(scrape(port_of(stack)), f"attemptlog_{name}")

    stack.send(command("register", task))
    assert eventually(lambda: gauge("projector_lag")) == 1
    writer.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        request = pool.submit(stack.http.post, "/v1/commands", json=[command("schedule", task), command("queue", task)])
        eventually(lambda: gauge("writer_lag") == 2)
        assert gauge("pending_commands") == 2
        assert probe(port_of(stack), "/readyz")[0] == 200
        api.send_signal(signal.SIGTERM)
        eventually(lambda: probe(port_of(stack), "/healthz")[0] is None)
        assert not request.done()
        writer.send_signal(signal.SIGCONT)
        assert [it["live"]["state"] for it in request.result().raise_for_status().json()] == ["scheduled", "queued"]
    assert (api.wait(60), writer.stop()) == (0, 0)


def test_rejections_latency_and_time_in_restarting_are_measured(stack, task):
    before = scrape(port_of(stack))
    stack.send_all([*running(task), command("clear", task), command("heartbeat", task, try_number=1, **OWNER)])
    stack.wait_for(task, "restarting")
    after = eventually(lambda: scrape(port_of(stack)), lambda it: total(it, "attemptlog_restarting_longest_seconds"))

    def grown(name, **labels):
        return total(after, name, **labels) - (total(before, name, **labels) or 0)

    assert grown("attemptlog_decisions_total", outcome="rejected", reason="not_running") == 1
    assert grown("attemptlog_decision_latency_seconds_count") >= 1
    assert total(after, "attemptlog_restarting_tasks") >= 1


def test_alerts_and_docs_name_only_what_is_exported(embedded_stack, task):
    embedded_stack.send(command("register", task))
    # By their declarations, since some have a sample only in trouble.
    declared = set(re.findall(r"^# TYPE (attemptlog_\w+)", probe(port_of(embedded_stack), "/metrics")[1], re.MULTILINE))
    families = {name for name in declared if not name.endswith("_created")}
    expressions = " ".join(rule["expr"] for rule in rules())
    assert set() < {name.removesuffix("_bucket") for name in re.findall(r"attemptlog_\w+", expressions)} <= families
    assert set(re.findall(r"`(attemptlog_\w+)", OPERATIONS_PAGE.read_text())) == families


def test_a_key_can_be_changed_while_old_tokens_work(new_stack):
    old, older, stranger = (secrets.token_urlsafe(64) for _ in range(3))
    stack = new_stack("embedded", jwt_previous_secrets=f"{old}, {older}")
    stack.serve("api")

    def status(secret):
        headers = {"Authorization": f"Bearer {Tokens(secret).mint('ann', 'read', 600)}"}
        return stack.http.get("/v1/tasks", params={"fresh": False}, headers=headers).status_code

    current = stack.settings.jwt_secret.get_secret_value()
    assert [status(secret) for secret in (current, old, older, stranger)] == [200, 200, 200, 401]
    # What is minted during the change outlives the old keys.
    assert Tokens(current).verify(Tokens.from_settings(stack.settings).mint("ann", "read", 60)).subject == "ann"


def test_what_waiting_cannot_cure_stops_a_service(attemptlog_stack):
    database_url = httpx.URL(attemptlog_stack.settings.database_url.get_secret_value())
    cases = [
        (
            "api",
            "DATABASE_URL",
            database_url.copy_with(username="nobody", password="hunter2"),
            1,
            "database refused us",
        ),
        ("scheduler", "DATABASE_SCHEMA", "absent", 1, "run `attemptlog init`"),
        ("writer", "PREFIX", "absent", 1, "run `attemptlog init`"),
        ("api", "JWT_SECRET", "hunter2", 2, "ATTEMPTLOG_JWT_SECRET needs 32 characters"),
    ]
    children = [
        attemptlog_stack.spawn("serve", role, "--port=0", env={f"ATTEMPTLOG_{name}": str(value)})
        for role, name, value, _, _ in cases
    ]
    for child, (*_, exit_status, message) in zip(children, cases, strict=True):
        assert message in fatal_error(child, exit_status)
        assert "hunter2" not in child.log.read_text()
