"""Signing in, the overview, the list and the API's reference in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from attemptlog import Task
from tests.support.commands import command, running

pytestmark = pytest.mark.browser


def failed(task):
    return [*running(task), command("finish", task, try_number=1, state="failed")]


def test_the_form_refuses_a_bad_token_and_keeps_the_view_that_was_asked_for(page, attemptlog_stack):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{attemptlog_stack.url}/#/task?dag_id=no&run_id=such&task_id=task")
    for token, shown in (("wrong", "The token is not valid"), (attemptlog_stack.token, "No such task")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("main")).to_contain_text(shown)

    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()
    page.goto(f"{attemptlog_stack.url}/docs")
    page.get_by_text("/v1/tries").click()
    expect(page.locator("details[open]")).to_contain_text("dag_id required")
    assert all(url.startswith(attemptlog_stack.url) and attemptlog_stack.token not in url for url in asked)


def test_the_list_keeps_its_filters_in_the_address_pages_and_updates(page, visit, attemptlog_stack, dag):
    tasks = [Task(dag, "run", "load", index) for index in range(55)]
    attemptlog_stack.send_all([command("register", task) for task in tasks])
    rows = page.locator(".tasks tbody tr")
    visit("")
    expect(page.get_by_role("region", name="Partitions")).to_contain_text("Writer lag")

    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type(dag)
    expect(page.get_by_role("main")).to_contain_text(f"whose Dag id starts with {dag}")
    page.get_by_role("link", name="Next").click()
    expect(rows).to_have_count(5)
    page.get_by_role("link", name="Previous").click()
    expect(rows).to_have_count(50)

    page.get_by_role("button", name="running").click()
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value(dag)
    expect(page.get_by_role("main")).to_contain_text("No task matches")
    page.get_by_role("searchbox").focus()
    attemptlog_stack.send_all(running(tasks[7]))
    expect(rows).to_have_text([re.compile(r"load \[7\].*Running on worker-1")])
    expect(page.get_by_role("searchbox")).to_be_focused()


def test_a_bulk_clear_previews_and_spares_what_has_moved_on(page, visit, proxy, attemptlog_stack, dag):
    stack = attemptlog_stack
    still, moved, other = (Task(dag, "run", name) for name in ("still", "moved", "other"))
    stack.send_all([*failed(still), *failed(moved), *running(other)])
    visit(f"tasks?q={dag}&state=failed", through=proxy)
    expect(page.locator(".tasks tbody tr")).to_have_count(2)

    page.get_by_role("button", name="Clear all matching…").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_text("Try 1 is archived, and try 2 follows")).to_have_count(2)
    stack.send_all([command("clear", moved), command("schedule", moved)])
    page.get_by_label("Note").fill("the source is fixed")
    page.get_by_role("button", name="Clear 2 tasks").click()

    expect(dialog).to_contain_text(re.compile("Cleared 1 task.*moved.*left alone"))
    states = [[it["state"] for it in stack.tries(task)] for task in (still, moved, other)]
    assert states == [["failed", None], ["failed", "scheduled"], ["running"]]
    history = stack.http.get("/v1/decisions", params={"dag_id": dag, "run_id": "run", "task_id": "still"}).json()
    assert (history["decisions"][-1]["actor"], history["decisions"][-1]["note"]) == ("ada", "the source is fixed")

    page.goto(f"{proxy.url}/#/tasks?q={dag}")
    page.keyboard.press("Escape")
    page.get_by_label("Select other").check()
    page.get_by_role("button", name="Clear 1 selected task…").click()
    expect(dialog).to_contain_text("This stops 1 running task")
    page.get_by_role("button", name="Clear 1 task").click()
    stack.wait_for(other, "restarting")


def test_a_read_only_token_shows_no_actions_and_a_phone_needs_no_sideways_scroll(page, visit, attemptlog_stack, dag):
    attemptlog_stack.send_all(failed(Task(dag, "r" * 300, "t" * 300)))
    page.set_viewport_size({"width": 360, "height": 700})
    actions = page.get_by_role("button", name=re.compile("Clear|Mark")).or_(page.get_by_role("checkbox"))
    visit(f"tasks?q={dag}", scope="read")

    for link, shown in ((None, "Failed on try 1"), ("t" * 300, "Timeline"), ("Overview", "Throughput")):
        if link:
            page.get_by_role("link", name=link).click()
        expect(page.get_by_role("main")).to_contain_text(shown)
        expect(actions).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_page_says_when_the_tables_lag_or_the_service_is_gone_and_recovers(page, visit, new_stack, task):
    stack = new_stack("embedded")
    service = stack.serve("writer", "api")
    visit("", stack)
    expect(page.get_by_role("main")).to_contain_text("No tasks yet")
    stack.send_all([*running(task), command("orphan", task)])
    expect(page.get_by_role("alert")).to_contain_text("The tables are 5 decisions behind")

    service.stop()
    expect(page.get_by_role("alert")).to_contain_text("The service did not answer")
    stack.serve()
    expect(page.get_by_role("region", name="Presumed stops")).to_contain_text("try 1 on worker-1")
    expect(page.get_by_role("alert")).to_be_empty()
