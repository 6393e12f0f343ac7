import json
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from attemptlog import InvalidCommand, Task
from attemptlog_events import decode_command, encode_command, ledger, limits
from attemptlog_events.decoding import COMMAND_TYPES
from attemptlog_events.records import decode_record, encode_record
from attemptlog_events.store import MemoryStore
from attemptlog_events.times import EPOCH, parse_time
from tests.support.commands import OWNER, command, running
from tests.support.strategies import EXTREMES, JSON
from tests.support.walk import walk

TASK = Task("etl", "r", "load")
FUZZ = settings(max_examples=400, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))


def decode(document):
    return decode_command(json.dumps(document).encode())


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "command: expected a JSON object"),
        ({"task": {}}, "type: is required"),
        (command("claer", TASK), "type: 'claer' is not a command"),
        ({"type": "clear"}, "task: is required"),
        (command("clear", TASK, notes="x"), "notes: is not a known field"),
        (command("clear", TASK, notes=None), "notes: is not a known field"),
        (command("clear", Task("a/b", "r", "t")), "task.dag_id: must not hold / or NUL"),
        (command("clear", Task("d", "r\0", "t")), "task.run_id: must not hold NUL"),
        (command("clear", Task("d", "", "t")), "task.run_id: "),
        (command("clear", Task("d", "r", "t", -2)), "task.map_index: "),
        (command("clear", Task("💥" * 250, "💥" * 250, "t")), "task: its ids take more than 2000 bytes"),
        (command("clear", TASK, note="x" * 8193), "note: "),
        (command("clear", TASK, attempt_id="A"), "attempt_id: "),
        (command("clear", TASK, try_number=True), "try_number: "),
        (command("start", TASK, **OWNER), "attempt_id: start must name its attempt"),
        (command("heartbeat", TASK, try_number=1, hostname="h"), "pid: is required"),
        (command("finish", TASK, try_number=1, state="success", pid=1), "hostname: hostname and pid come together"),
        (command("finish", TASK, try_number=1, state="running"), "state: "),
        (command("finish", TASK, try_number=1, state="up_for_reschedule"), "reschedule_date: "),
        (command("finish", TASK, try_number=1, state="failed", retry_delay=1), "retry_delay: "),
        (
            command("finish", TASK, try_number=1, state="failed", end_date="2026-01-01T00:00"),
            "end_date: the time has no",
        ),
        (command("register", TASK, logical_date="9001-01-01T00:00Z"), "logical_date: the year must be 1970 to 9000"),
        (command("register", TASK, logical_date="2026-02-30T00:00Z"), "logical_date: no such date"),
        (command("register", TASK, logical_date=1767225600), "logical_date: expected an ISO 8601 time"),
        (command("register", TASK, retry_delay=-1), "retry_delay: "),
        (command("register", TASK, retry_delay=4e8), "retry_delay: "),
        (command("register", TASK, retry_backoff=float("nan")), "retry_backoff: "),
        (command("register", TASK, run={"argv": ["x" * limits.RUN_BYTES]}), "run: larger than 65536 bytes"),
        (command("resume", TASK, event=[float("inf")]), "event: holds NaN or an infinite number"),
        (command("resume", TASK, event=nested(65)), "event: nested more than 64 deep"),
        (command("resume", TASK, event=nested(500)), "command: not JSON"),
        (command("resume", TASK, event="x" * limits.COMMAND_BYTES), "command: 524"),
        (command("clear", TASK, note="\ud800"), "command: not JSON"),
    ],
)
def test_a_malformed_command_names_its_field(document, message):
    with pytest.raises(InvalidCommand) as refusal:
        decode(document)
    assert str(refusal.value).startswith(message)


def test_a_long_list_of_bad_attempts_costs_one_error():
    with pytest.raises(InvalidCommand, match=r"^history\.0: [^;]*$"):
        decode(command("import-history", TASK, history=[0] * 150_000))


def test_a_payload_is_measured_as_the_decision_will_spell_it():
    short = json.dumps(command("resume", TASK, event="HERE")).replace('"HERE"', f"[{','.join(['1e15'] * 50000)}]")
    assert len(short) < limits.PAYLOAD_BYTES
    with pytest.raises(InvalidCommand, match="event: larger than"):
        decode_command(short.encode())


def test_a_whole_number_may_have_a_decimal_point():
    spelled = command("register", Task("d", "r", "t", 3.0), retries=2.0)
    assert encode_command(decode(spelled)) == encode_command(
        decode(command("register", Task("d", "r", "t", 3), retries=2))
    )
    with pytest.raises(InvalidCommand, match="retries: "):
        decode(spelled | {"retries": 2.5})


def test_a_null_field_is_absent():
    nulls = command("register", TASK, retries=None, actor=None)
    nulls["task"]["map_index"] = None
    assert decode(nulls) == decode(command("register", TASK))


@pytest.mark.parametrize(
    "text",
    [
        "2026-01-01T12:30:00Z",
        "2026-01-01t12:30:00z",
        "2026-01-01 12:30:00+00:00",
        "2026-01-01 12:30:00 UTC",
        "2026-01-01T12:30Z",
        "2026-01-01T12:30:00.000000000Z",
        "2026-01-01T12:30:00,0+00",
        "2026-01-01 14:30:00 +0200",
        "2026-01-01T07:00:00-05:30",
        "20260101T123000Z",
    ],
)
def test_usual_time_spellings(text):
    assert parse_time(text) == datetime(2026, 1, 1, 12, 30, tzinfo=UTC)


VALID = [step[0] | {"task": command("", TASK)["task"]} for step in walk(1, [TASK], 200)]
VALID += [command("import", Task("d", "r", "new"), live={"try_number": 2}, history=[{"try_number": 1}])]


def settle_or_refuse(value):
    """Whatever is published gets a decision that fits a record and reads back the same."""
    store = MemoryStore()
    for each in running(TASK, retries=2, retry_backoff=2):
        ledger.settle(store, decode(each), EPOCH)
    try:
        decoded = decode_command(value)
    except InvalidCommand as error:
        decision = ledger.refuse(error, EPOCH)
    else:
        assert decode_command(encode_command(decoded)) == decoded
        decision = ledger.settle(store, decoded, EPOCH)
    stored = encode_record(decision)
    assert len(stored) < limits.BATCH_BYTES
    assert decode_record(stored) == decision


@FUZZ
@given(st.data())
def test_fuzzed_fields(data):
    document = json.loads(json.dumps(data.draw(st.sampled_from(VALID)), default=str))
    fields = sorted(COMMAND_TYPES[document["type"]].model_fields)
    for _ in range(data.draw(st.integers(1, 2))):
        document[data.draw(st.sampled_from(fields))] = data.draw(EXTREMES | JSON)
    settle_or_refuse(json.dumps(document).encode())


@FUZZ
@given(st.sampled_from(VALID), st.integers(0, 200), st.integers(0, 5), st.binary(max_size=6))
def test_fuzzed_bytes(document, position, length, replacement):
    value = json.dumps(document, default=str).encode()
    settle_or_refuse(value[:position] + replacement + value[position + length :])
