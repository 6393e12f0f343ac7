"""Starting, running and stopping while Kafka or PostgreSQL is down."""

import asyncio

import pytest

from attemptlog.launcher import LocalPostgres, free_port
from attemptlog.runtime import gauges, log_watch
from attemptlog.runtime.http import listen
from attemptlog.runtime.services import running as running_services
from attemptlog.testing import Stack
from tests.runtime.support import eventually, log_lines, probe, scrape, total, wait_until_ready
from tests.support.commands import OWNER, command, running

pytestmark = pytest.mark.slow


@pytest.fixture
def servers(guarded, tmp_path):
    kafka = guarded.kafka
    with (
        LocalPostgres(tmp_path / "postgres") as postgres,
        Stack(tmp_path / "stack", kafka.bootstrap_servers, postgres.url, partitions=2) as stack,
    ):
        yield kafka, postgres, stack
        kafka.start()


async def lose_kafka_while_idle(kafka, settings):
    port = free_port()
    async with running_services(settings, ["writer", "api"], listen("127.0.0.1", port)) as process:
        await asyncio.wait_for(process.ready(), 90)
        kafka.kill()
        await asyncio.to_thread(eventually, lambda: "log: cannot be reached" in probe(port, "/readyz")[1])
        samples = await asyncio.to_thread(scrape, port)
    assert (total(samples, "attemptlog_log_up"), total(samples, "attemptlog_writer_lag")) == (0, None)


def test_services_notice_outages_and_wait_them_out(servers, task, monkeypatch):
    kafka, postgres, stack = servers
    monkeypatch.setattr(log_watch, "_CHECK_SECONDS", 0.5)
    monkeypatch.setattr(log_watch, "_GRACE_SECONDS", 2)
    monkeypatch.setattr(gauges, "_PATIENCE_SECONDS", 1)
    asyncio.run(lose_kafka_while_idle(kafka, stack.settings))

    postgres.stop()
    api_port, other_port = int(stack.url.rpartition(":")[2]), free_port()
    api = stack.serve("writer", "api", wait=False)
    others = stack.serve("projector", "scheduler", port=other_port, wait=False)
    for port in (api_port, other_port):
        status, body = eventually(lambda port=port: probe(port, "/readyz"), lambda answer: answer[0])
        assert status == 503
        assert f"Kafka did not answer at {kafka.bootstrap_servers}" in body
        assert probe(port, "/healthz")[0] == 200
    assert stack.http.post("/v1/commands", json=command("register", task)).status_code == 503

    kafka.start()
    wait_until_ready(api, api_port)
    decisions = stack.send_all([*running(task), command("heartbeat", task, try_number=1, **OWNER)])
    assert decisions[-1].outcome == "applied"
    samples = eventually(lambda: scrape(api_port), lambda samples: total(samples, "attemptlog_log_up"))
    assert total(samples, "attemptlog_database_up") == 0
    eventually(lambda: "projector: the database did not answer" in probe(other_port, "/readyz")[1])

    postgres.start()
    wait_until_ready(others, other_port)
    stack.wait_for(task, "running")
    for child in (others, api):
        assert child.stop() == 0
        assert "waiting for the log" in [line["event"] for line in log_lines(child)]
