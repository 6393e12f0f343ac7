"""The eleven versions, and the contract between the direct path and Cadwyn."""

import asyncio
import json
import re
from dataclasses import replace

import httpx
import pytest

from attemptlog.api.execution.front import ExecutionApi
from attemptlog.api.shared.context import ApiContext
from attemptlog.base.aio import cancel
from attemptlog.base.tokens import Tokens
from attemptlog.log import open_log
from attemptlog.log.gateway import Gateway
from attemptlog.log.interface import Message
from attemptlog.tables.database import open_database
from tests.api.execution.attempts import DEFERRED, NOW, OLDEST, VERSIONS, queued, started
from tests.support.commands import OWNER, command

# What the SDKs demand of `dag_run`, and what more they allow, by the version that brought it. Any other key is fatal.
REQUIRED = {
    OLDEST: {"dag_id", "run_id", "run_type", "run_after", "start_date", "consumed_asset_events"},
    "2025-08-10": {"state"},
    "2026-06-30": {"logical_date", "data_interval_start", "data_interval_end", "end_date", "partition_key"},
}
ALLOWED = {
    OLDEST: {"logical_date", "data_interval_start", "data_interval_end", "end_date", "clear_number", "conf"},
    "2025-11-05": {"triggering_user_name"},
    "2026-04-06": {"partition_key", "note"},
}


def known_in(version, keys):
    return set().union(*(names for since, names in keys.items() if since <= version))


def test_each_version_gets_a_run_context_that_its_sdks_accept(embedded_stack, task):
    attempt = queued(embedded_stack, task)

    assert len(VERSIONS) == 11
    for attempt.version in VERSIONS:
        required = known_in(attempt.version, REQUIRED)
        assert required <= attempt.run().json()["dag_run"].keys() <= required | known_in(attempt.version, ALLOWED)


@pytest.mark.parametrize(
    ("asked", "status", "chosen"),
    [
        ("2025-09-01", 204, "2025-08-10"),
        ("2099-01-01", 204, "2026-12-01"),
        ("2025-04-10", 404, None),
        ("", 404, None),
        ("banana", 422, None),
        ("2025-13-45", 422, None),
    ],
)
def test_a_date_is_rounded_down_to_a_version(embedded_stack, task, asked, status, chosen):
    headers = {"Airflow-API-Version": asked, "correlation-id": "abc"}

    response = started(embedded_stack, task).own("PUT", "heartbeat", OWNER, headers=headers)

    assert (response.status_code, response.headers.get("Airflow-API-Version")) == (status, chosen)
    assert response.headers["correlation-id"] == "abc"


def test_server_terminated_exists_from_october_2026(embedded_stack, task):
    attempt = started(embedded_stack, task, "2026-06-30")
    embedded_stack.send(command("clear", task))

    assert attempt.report("server_terminated", **OWNER).status_code == 422
    attempt.version = "2026-10-30"
    assert attempt.report("server_terminated", **OWNER).status_code == 204


def test_each_version_has_its_own_openapi_document(embedded_stack):
    def read(path, **params):
        return httpx.get(f"{embedded_stack.url}/execution/{path}", params=params, timeout=120).raise_for_status()

    old, new = read("openapi.json", version="2026-06-30").json(), read("openapi.json").json()

    assert (old["info"]["version"], new["info"]["version"]) == ("2026-06-30", "2026-12-01")
    for document, current in ((old, False), (new, True)):
        assert ("server_terminated" in document["components"]["schemas"]["ReportedState"]["enum"]) == current
        assert ("410" in document["paths"]["/task-instances/{attempt_id}/state"]["patch"]["responses"]) == current
    assert httpx.get(f"{embedded_stack.url}/execution/docs").next_request.url.raw_path == b"/docs?api=execution"


RUN = ("PATCH", "run", {"state": "running", "unixname": "me", "start_date": NOW} | OWNER)
BEAT = ("PUT", "heartbeat", OWNER)
PLAIN = {"n": {"m": 1}, "pair": {"__classname__": "builtins.tuple", "__version__": 1, "__data__": [1, 2]}}


def report(state, **fields):
    return "PATCH", "state", {"state": state} | fields


# Requests, and between them the commands that others send.
STORY = [
    *(BEAT, RUN, RUN, ("PATCH", "run", OWNER | {"pid": 2}), BEAT, ("PUT", "heartbeat", {"pid": "x"})),
    *(("PUT", "rtif", {"a": 1}), report("success", typo=1), report("up_for_reschedule")),
    *(report("deferred", **DEFERRED, next_kwargs=PLAIN, trigger_timeout="PT90S"), BEAT, "resume", "queue", RUN),
    *(report("up_for_reschedule", reschedule_date=NOW, end_date=NOW), "schedule", "queue", RUN),
    *(report("deferred", **DEFERRED, queue=None), "resume", "queue", RUN),
    *(report("awaiting_input", next_method="done"), "resume", "queue", RUN),
    *("clear", BEAT, report("success", rendered_map_index=None), report("failed", retry_reason="why")),
    *(report("up_for_retry", retry_delay_seconds=1), report("success", loop_decision=None)),
    *(report("server_terminated", **OWNER), "orphan", RUN, BEAT, report("failed", end_date=NOW)),
]
# UUIDs, and every time but NOW, in events and in JSON.
VARYING = re.compile(
    rf"UUID\(.*?\)|datetime\((?!2026, 1, 1, 0, 0, tz).*?\)|(?!{NOW})\d{{4}}-[-\d]+T[\d:.]+Z|fencing_token\W+\d+"
)


@pytest.fixture
async def context(embedded_stack):
    settings = embedded_stack.settings
    async with open_log(settings) as log, open_database(settings) as engine:
        gateway = await Gateway.open(log, timeout=120)
        running = asyncio.create_task(gateway.run())
        yield ApiContext(settings, log, gateway, engine, Tokens.from_settings(settings), None)
        await cancel([running])


async def tell_story(context, app, task, version):
    """Every answer and every decision, without what differs between any two tasks."""
    told = []

    async def send(kind, **fields):
        message = Message(json.dumps(command(kind, task, **fields)).encode(), task.key.encode())
        return (await context.gateway.decide_all([message]))[0]

    def listen(decisions):
        told.extend(repr((it.type, it.outcome, it.reason, it.events)) for it in decisions if it.task == task)

    context.gateway.listeners.append(listen)
    await send("register", logical_date=NOW)
    await send("schedule")
    attempt_id = (await send("queue")).live.attempt_id
    token = context.tokens.mint_for_attempt(attempt_id, task, None)
    headers = {"Authorization": f"Bearer {token}", "Airflow-API-Version": version, "correlation-id": "c"}
    base = f"http://test/execution/task-instances/{attempt_id}/"
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=base, headers=headers) as client:
        for step in STORY:
            if isinstance(step, str):
                await send(step)
                continue
            # As the oldest SDKs do: no content type.
            answer = await client.request(step[0], step[1], content=json.dumps(step[2]))
            shown = [answer.headers.get(name) for name in ("airflow-api-version", "correlation-id")]
            body = (answer.headers["content-type"], sorted_json(answer)) if answer.content else None
            told.append(repr((answer.status_code, body, shown, "refreshed-api-token" in answer.headers)))
    return [VARYING.sub("_", line.replace(task.run_id, "_")) for line in told]


def sorted_json(answer):
    return json.dumps(answer.json(), sort_keys=True)


async def test_the_direct_path_and_cadwyn_answer_and_decide_alike_in_every_version(context, task):
    direct, cadwyn = ExecutionApi(None, context), ExecutionApi(None, context, shortcuts=False)
    cadwyn._versioned = direct._versioned

    async def compare(version):
        tasks = [replace(task, run_id=f"{task.run_id}-{version}-{path}") for path in "ab"]
        told = await asyncio.gather(*map(tell_story, [context] * 2, (direct, cadwyn), tasks, [version] * 2))
        assert told[0] == told[1], version
        ended = "410" if version >= "2026-10-30" else "404"
        assert {line[1:4] for line in told[0] if line[1].isdigit()} == {"200", "201", "204", "409", "422", ended}

    await asyncio.gather(*map(compare, VERSIONS))


async def test_ordinary_requests_do_not_wait_for_cadwyn(context, embedded_stack, task):
    attempt, app = queued(embedded_stack, task), ExecutionApi(None, context)
    base = f"http://test/execution/task-instances/{attempt.id}/"
    headers = {"Authorization": f"Bearer {attempt.token}", "Airflow-API-Version": OLDEST}

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=base, headers=headers) as client:
        for method, action, body in (RUN, BEAT, ("PUT", "rtif", {}), report("success", end_date=NOW)):
            (await client.request(method, action, json=body)).raise_for_status()

    assert "_versioned" not in vars(app)
