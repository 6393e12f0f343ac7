"""What any release stored opens whole in this one, and work goes on from it."""

import json
import shutil
from dataclasses import asdict

import pytest

from attemptlog.testing import Stack
from attemptlog.tools.replay import replay
from tests.compatibility import history
from tests.compatibility.stored import DATA, answers, load_tables, load_topics, unpack_folder
from tests.support.commands import OWNER, command, launch
from tests.tools.audit.streams import Stream

pytestmark = pytest.mark.slow


@pytest.fixture(params=sorted(path.name for path in DATA.iterdir()))
def recorded(request):
    return DATA / request.param


@pytest.fixture
def expected(recorded, adapter):
    return json.loads((recorded / f"{adapter}.json").read_text())


@pytest.fixture
def upgraded(recorded, adapter, tmp_path, request):
    """Entering a stack runs `init`, as an upgrade does."""
    if adapter == "embedded":
        unpack_folder(recorded, tmp_path)
        stack = Stack(tmp_path)
    else:
        stack = Stack(tmp_path, *map(request.getfixturevalue, ("attemptlog_kafka", "attemptlog_postgres")))
        load_topics(recorded, stack)
        load_tables(recorded, stack)
    with stack:
        yield stack


def holds(found, wanted):
    """Later releases may add fields."""
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(key in found and holds(found[key], it) for key, it in wanted.items())
    if isinstance(wanted, list):
        return isinstance(found, list) and len(found) == len(wanted) and all(map(holds, found, wanted))
    return found == wanted


def assert_work_goes_on(stack):
    restarting, deferred = history.RESTARTING, history.DEFERRED
    repeat, stale, acknowledged, rerun, *_, resumed = stack.send_all(
        [
            history.REMEMBERED,
            command("heartbeat", history.DONE, try_number=1, **OWNER),
            command("finish", restarting, try_number=1, state="server_terminated", **OWNER),
            command("clear", history.IMPORTED),
            command("resume", deferred),
            *launch(deferred)[1:],
        ]
    )
    assert (repeat.reason, stale.reason) == ("duplicate", "archived")
    assert (acknowledged.live.try_number, rerun.live.try_number) == (2, 4)
    assert (resumed.live.state, resumed.live.try_number, resumed.live.dispatch) == ("running", 1, 3)


def assert_audit_passes(stack, heads=()):
    audit = stack.cli("audit", *(f"--since-head={head}" for head in heads))
    assert audit.returncode == 0, audit.stdout + audit.stderr


def test_it_reads_the_same_and_work_goes_on(upgraded, expected, adapter):
    upgraded.serve("writer", "projector", "api")
    assert holds(answers(upgraded, expected["answers"]), expected["answers"])
    if adapter == "embedded":
        assert upgraded.http.get("/v1/logs", params=asdict(history.DONE)).json()["text"] == history.LOG_TEXT
    assert_work_goes_on(upgraded)
    assert_audit_passes(upgraded, expected["heads"])


def test_a_rebuild_gives_the_same_tables(upgraded, expected):
    assert upgraded.cli("rebuild").returncode == 0
    upgraded.serve("api")
    assert holds(answers(upgraded, expected["answers"]), expected["answers"])


async def test_its_snapshots_stand_in_for_expired_decisions(upgraded):
    shutil.rmtree(upgraded.folder / "writer", ignore_errors=True)
    for partition in range(2):
        await Stream(upgraded).trim("decisions", partition, 1)
    upgraded.serve("writer", "api")
    assert_work_goes_on(upgraded)


def test_its_export_replays_to_the_recorded_decisions(recorded):
    replayed = {}
    for _, decision in replay(recorded / "export.jsonl"):
        if decision.live is not None and (decision.type, decision.outcome) != ("heartbeat", "applied"):
            replayed.setdefault(decision.task.key, []).append(json.loads(decision.to_json()))
    for key, answer in json.loads((recorded / "kafka.json").read_text())["answers"].items():
        wanted = [{name: it[name] for name in it if name != "message"} for it in answer["decisions"]]
        assert holds(replayed[key], wanted), key


async def test_released_decisions_get_their_searched_columns(upgraded):
    stream = Stream(upgraded)
    assert (await stream.audit()).findings == []
    await stream.sql("UPDATE task_decision SET type = NULL WHERE type = 'clear'")
    assert {it.field for it in (await stream.audit()).findings} == {"type"}
