"""What a task's page says of marks, clears, waits, commands and Airflow, on Kafka and PostgreSQL."""

import re
import uuid
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from attemptlog import Task
from attemptlog.testing import Stack
from attemptlog.testing.in_process import serving_in_process
from tests.support.commands import OWNER, command, launch, running
from tests.support.task_page import region, tabs, view_of

pytestmark = pytest.mark.browser


@pytest.fixture
def stack(attemptlog_stack):
    return attemptlog_stack


def test_marks_and_clears_are_told_with_who_and_why_and_decisions_follow_the_try(page, visit, proxy, stack, task):
    stack.send_all(
        [
            *running(task),
            command("clear", task, note="bad input"),
            command("finish", task, try_number=1, state="server_terminated", **OWNER),
            command("mark", task, state="success", note="loaded by hand"),
        ]
    )
    visit(view_of(task), through=proxy)
    decisions = region(page, "Decisions").locator(".kind")
    expect(region(page, "Status").get_by_role("heading")).to_have_text("Marked success on try 2")
    expect(region(page, "Status")).to_contain_text(re.compile("Marked success by test at .*“loaded by hand”"))
    expect(tabs(page)).to_have_text(["Try 1 failed cleared", "Try 2 success marked"])
    expect(decisions).to_have_count(7)

    tabs(page).first.click()
    expect(region(page, "Tries")).to_contain_text(re.compile("Cleared by test at .*“bad input”"))
    expect(decisions).to_have_text(["finish", "clear", "start", "queue", "schedule", "register"])

    tabs(page).last.click()
    expect(decisions).to_have_text(["mark", "finish"])
    stack.send_all([command("clear", task), *launch(task, 3)])
    page.reload()
    expect(tabs(page).and_(page.locator("[aria-current]"))).to_have_text("Try 2 success marked, cleared")
    expect(decisions).to_have_text(["clear", "mark", "finish"])
    page.get_by_role("link", name="Follow the latest try").click()
    expect(region(page, "Tries")).to_contain_text("Log of try 3")


def test_it_says_why_a_task_waits(page, visit, stack, task, dag):
    holder, unserved, deferred = (replace(task, task_id=name) for name in ("holder", "unserved", "deferred"))
    stack.send_all([command("register", holder, locks={dag: 1}), command("schedule", holder)])
    stack.wait_for(holder, "scheduled", awaits_locks=False)
    stack.send_all(
        [
            *[command("register", task, locks={dag: 1}), command("schedule", task)],
            command("register", unserved, queue=dag, run={"argv": ["load", "a b"]}),
            *running(deferred),
            command("finish", deferred, try_number=1, state="deferred", deferral={"classpath": "my.FileTrigger"}),
        ]
    )
    status = region(page, "Status")

    visit(view_of(task))
    expect(status).to_contain_text(re.compile(f"Waiting for a lock.*The lock {dag} is held by {holder}"))
    status.get_by_role("link", name=str(holder)).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("holder")

    page.goto(f"{stack.url}/#/{view_of(unserved)}")
    expect(status).to_contain_text(re.compile(f"Waiting for a worker.*No (live )?worker .* take it.*Queue{dag}"))
    expect(region(page, "Tries")).to_contain_text("Commandload 'a b'")
    page.goto(f"{stack.url}/#/{view_of(deferred)}")
    expect(status).to_contain_text("Its trigger is my.FileTrigger")
    stack.send_all([command("mark", it, state="removed") for it in (task, holder, unserved)])


def test_each_try_has_its_own_command_and_result(page, visit, stack, task):
    for number, result in ((1, {"rows": 2**60 + 1}), (2, "<b>none</b>")):
        run = {"argv": [f"job-{number}"], "env": {"DAY": "1"}}
        stack.send_all([command("register", task, run=run, queue=task.run_id), command("clear", task)])
        stack.wait_for(task, "scheduled")
        value = command("put-value", task, try_number=number, kind="result", key="result", value=result)
        stack.send_all([*launch(task, number)[1:], value, command("finish", task, try_number=number, state="success")])
    visit(view_of(task))
    particulars = region(page, "Tries").get_by_role("definition")

    expect(particulars).to_have_text(["DAY=1 job-2", '"<b>none</b>"'])
    tabs(page).first.click()
    expect(particulars).to_have_text(["DAY=1 job-1", '{"rows":1152921504606846977}'])


def test_an_airflow_task_links_there_and_offers_no_action(page, visit, tmp_path):
    task = Task("etl", "scheduled__2026-12-24T00:00:00+00:00", "load", 3)
    first, second = ({"id": str(uuid.uuid4()), "try_number": number} for number in (1, 2))
    settings = {"partitions": 1, "airflow_url": "https://airflow.example/prod/"}
    with Stack(tmp_path, **settings) as stack, serving_in_process(stack.settings):
        stack.send_all(
            [
                command("dispatch", task, external=first, command_id="first"),
                *launch(task)[1:],
                command("observe", task, external=first, state="restarting", action="cleared", by="alice"),
                command("dispatch", task, external=second, command_id="second"),
            ]
        )
        visit(view_of(task), stack)

        expect(region(page, "Status")).to_contain_text("Airflow's try 2 waits until this try's process has gone")
        expect(region(page, "Status")).to_contain_text("Cleared in Airflow by alice")
        run = "scheduled__2026-12-24T00%3A00%3A00%2B00%3A00"
        address = f"https://airflow.example/prod/dags/etl/runs/{run}/tasks/load/mapped/3?try_number=1"
        expect(page.get_by_role("link", name="Open in Airflow")).to_have_attribute("href", address)
        expect(page.get_by_role("button", name=re.compile("Clear|Mark"))).to_have_count(0)
