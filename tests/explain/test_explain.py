import json
from datetime import timedelta

import pytest

from attemptlog import Task
from attemptlog.explain import explain, waiting_for
from attemptlog.explain.story import story
from attemptlog.tools.replay import replay
from attemptlog_events import ledger
from attemptlog_events.decoding import decode_command
from attemptlog_events.store import MemoryStore
from attemptlog_events.times import parse_time
from tests.support.commands import OWNER, command, launch, running
from tests.support.conformance import CASES, case_commands

TASK = Task("etl", "r1", "load")
START = parse_time("2026-01-01T00:00:00Z")


def on(kind, **fields):
    return command(kind, TASK, **fields)


def decided(commands):
    """One command every ten seconds."""
    store = MemoryStore()
    decisions = [
        ledger.settle(store, decode_command(json.dumps(it).encode()), START + timedelta(seconds=10 * index))
        for index, it in enumerate(commands)
    ]
    return decisions, store.get(TASK.key)


BEAT = on("heartbeat", try_number=1, **OWNER)
FAIL = on("finish", try_number=1, state="up_for_retry")
ACK = on("finish", try_number=1, state="server_terminated", **OWNER)
DEFER = on("finish", try_number=1, state="deferred", timeout=60)
GONE = on("executor-event", try_number=1, state="failed", error="OOM")
EXPLANATIONS = {
    "clear": ([*running(TASK), on("clear", actor="ana", note="bad input")], ['by ana with the note "bad input"']),
    "clear of nothing": ([*running(TASK, retries=1), FAIL, on("clear")], ["unnamed publisher", "keeps its identity"]),
    "acknowledged": (
        [*running(TASK, retries=2), BEAT, on("clear"), BEAT, ACK],
        ["supervisor acknowledged", "after 2 heartbeats", "earlier clear", "try 2", "max_tries 3"],
    ),
    "fixed delay": (
        [*running(TASK, retries=1, retry_delay=30), FAIL],
        ["within max_tries 1", "retried as try 2", "00:01:10 UTC, 30 s after", "policy's retry_delay"],
    ),
    "requested delay": ([*running(TASK, retries=1), FAIL | {"retry_delay": 1.5}], ["1.5 s", "worker requested"]),
    "capped backoff": (
        [*running(TASK, retries=1, retry_delay=100, retry_backoff=2, max_retry_delay=50), FAIL],
        ["backoff of 100 s for try 1 plus a jitter of", "capped at 50 s"],
    ),
    "no budget": ([*running(TASK), FAIL | {"error": "disk\nfull"}], ['"disk full"', "past max_tries 0", "task failed"]),
    "no retry asked": ([*running(TASK, retries=3), FAIL | {"state": "failed"}], ["asked for no retry"]),
    "platform": (
        [*running(TASK, infra_retries=1), GONE],
        ["executor reported", '"OOM"', "infrastructure retry", "retry callback"],
    ),
    "silence": (
        [*running(TASK, heartbeat_timeout=5), BEAT, on("heartbeat-timeout")],
        ["last heard from at 2026-01-01 00:00:40 UTC", "without proof", "1 heartbeat.", "failure callback"],
    ),
    "orphan": ([*running(TASK), on("orphan", actor="ana")], ["orphan", "sent by ana", "whatever its budget"]),
    "marked, then stopped": ([*running(TASK), on("mark", state="skipped"), ACK], ["It stays skipped"]),
    "resumed": ([*running(TASK), DEFER, on("resume", event=1, actor="bo")], ["ended with an event by bo"]),
    "trigger error": ([*running(TASK), DEFER, on("resume", error="late")], ['error "late"', "task failed"]),
    "rejected": ([*running(TASK), on("clear", prevent_running=True, actor="ana")], ["rejected as running", "by ana"]),
    "duplicate": ([*running(TASK), *[on("clear", command_id="c")] * 2], ["command_id had already been accepted"]),
}


@pytest.mark.parametrize(("commands", "phrases"), EXPLANATIONS.values(), ids=EXPLANATIONS)
def test_says_why(commands, phrases):
    text = explain(decided(commands)[0][-1])
    assert [phrase for phrase in phrases if phrase not in text] == [], text


def test_every_lifecycle_case_has_words_of_its_own(tmp_path):
    file = tmp_path / "cases.jsonl"
    file.write_text("\n".join(json.dumps(it) for case in CASES for it in case_commands(case)))
    for _, decision in replay(file):
        text = explain(decision)
        assert text[0].isupper() and text.endswith(".") and text.count(". ") <= 2, text
        assert "None" not in text and "command was applied" not in text, text


def test_story_folds_rejected_heartbeats_and_times_waits():
    stranger = BEAT | {"pid": 2}
    decisions, _ = decided([*running(TASK), on("clear"), BEAT, stranger, BEAT, BEAT, ACK, BEAT])
    beats, elsewhere, stopped, late = [line.text for line in story(decisions)][5:]
    assert "sign of life" in beats and "2 more times, until 2026-01-01 00:01:20 UTC" in beats
    assert "running_elsewhere" in elsewhere and "more time" not in elsewhere
    assert stopped.endswith("It had been restarting for 50 s.")
    assert "rejected as archived" in late


@pytest.mark.parametrize(
    ("commands", "phrase"),
    [
        ([on("register")], "The task waits to be scheduled by its publisher"),
        ([on("register", run={"argv": ["true"]}), on("schedule")], "queued by a worker"),
        ([on("register"), *launch(TASK)[:2]], "queue timeout is at 2026-01-01 00:10:20"),
        ([*running(TASK), BEAT], "presumed to have stopped from 2026-01-01 00:05:40"),
        ([*running(TASK), on("clear")], "waits for pid 1 on worker-1 to stop before try 2"),
        ([*running(TASK), on("mark", state="failed")], "is failed, but waits for pid 1"),
        ([*running(TASK, retries=1), FAIL], "Try 2 is up_for_retry and waits until 2026-01-01 00:05:40"),
        ([*running(TASK), DEFER], "resumed, or to time out at 2026-01-01 00:01:40"),
        ([*running(TASK), FAIL], "waits for nothing"),
    ],
)
def test_waiting_for(commands, phrase):
    assert phrase in waiting_for(decided(commands)[1])
