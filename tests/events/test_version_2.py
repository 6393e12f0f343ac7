"""Guards, owners, tokens and the policy fields that rules version 2 brought, and version 1 without them."""

import json

import pytest

from attemptlog.tools.replay import replay
from attemptlog_events import events
from tests.events.conftest import after
from tests.support.commands import OWNER, command, launch, running


def test_if_state_is_checked_after_the_other_guards(send, task):
    send(*running(task))
    assert send(command("mark", task, state="failed", if_state="queued", dispatch=7)).reason == "stale_dispatch"
    assert send(command("mark", task, state="failed", if_state="null")).reason == "stale_state"
    assert send(command("clear", task, if_state="RUNNING")).live.state == "restarting"


def test_only_the_owner_may_finish_if_its_start_asked(send, task):
    send(*running(task)[:-1], command("start", task, try_number=1, owner_only=True, **OWNER))
    assert send(command("finish", task, try_number=1, state="success")).reason == "running_elsewhere"
    send(command("mark", task, state="success"))
    assert send(command("finish", task, try_number=1, state="success")).reason == "running_elsewhere"
    assert send(command("finish", task, try_number=1, state="success", **OWNER)).outcome == "applied"


def test_fencing_tokens_rise_and_a_resent_start_keeps_its_own(send, task):
    first = send(*running(task, retries=1, retry_delay=0)).context.fencing_token
    assert send(launch(task)[-1]).context.fencing_token == first
    second = send(command("finish", task, try_number=1, state="up_for_retry"), *launch(task, 2)).context.fencing_token
    assert second > first > 0


def test_a_corrected_policy_is_applied_though_python_finds_it_equal(send, task):
    send(command("register", task, run={"fence": 0, "argv": ["x"]}))
    assert send(command("register", task, run={"argv": ["x"], "fence": False})).outcome == "applied"
    assert send(command("register", task, run={"fence": False, "argv": ["x"]})).outcome == "unchanged"


def test_a_try_keeps_the_run_that_it_was_queued_with(send, task):
    send(*running(task, run={"argv": ["old"]}), command("register", task, run={"argv": ["new"]}))
    archived = send(command("finish", task, try_number=1, state="success"), command("clear", task)).archived
    assert archived.run == {"argv": ["old"]}


def test_the_first_try_is_not_due_before_not_before(send, task):
    send(command("register", task, not_before=after(60)), command("mark", task, state="failed"), command("clear", task))
    assert send(command("schedule", task), at=after(59)).reason == "not_due"
    assert send(command("register", task, not_before=after(90)), at=after(59)).live.due_at == after(90)
    assert send(command("schedule", task), at=after(90)).live.state == "scheduled"


@pytest.fixture
def overrun(send, task):
    send(*running(task, run_timeout=10, retries=1, retry_delay=5, infra_retries=3))
    assert send(command("heartbeat", task, try_number=1, **OWNER), at=after(9)).outcome == "applied"
    decision = send(command("heartbeat", task, try_number=1, **OWNER), at=after(10))
    assert (decision.reason, decision.live.state, decision.archived) == ("not_running", "restarting", None)
    return command("finish", task, try_number=1, state="server_terminated", **OWNER)


def test_a_run_timeout_fails_with_the_usual_retries_once_the_process_has_gone(send, overrun):
    decision = send(overrun, at=after(12))
    assert (decision.live.state, decision.live.due_at, decision.live.max_tries) == ("up_for_retry", after(17), 1)
    assert [it.cause for it in decision.events if type(it) is events.AttemptFailed] == ["run_timeout"]


def test_a_clear_overtakes_a_run_timeout(send, task, overrun):
    assert send(command("clear", task), overrun, at=after(12)).archived.archive_reason == "clear"


def test_an_export_of_version_1_is_decided_as_it_was_then(task, tmp_path):
    commands = [
        *running(task, retries=1, retry_delay=60),
        command("register", task, priority=1),
        command("finish", task, try_number=1, state="up_for_retry", end_date="2020-01-01T00:00:00Z"),
        *launch(task, 2),
        command("mark", task, state="success"),
        command("finish", task, try_number=2, state="success"),
    ]
    lines = [it | {"at": "2026-01-01T00:00:00Z", "log": {"partition": 0, "offset": n}} for n, it in enumerate(commands)]
    (tmp_path / "export").write_text("\n".join(map(json.dumps, lines)))
    *_, started, unknown, failed, _, _, _, _, repeated = (it for _, it in replay(tmp_path / "export"))
    assert started.context.fencing_token == 0
    assert unknown.reason == "invalid"
    assert failed.live.due_at.year == 2020
    assert repeated.outcome == "unchanged"
