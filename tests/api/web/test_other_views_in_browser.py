"""Signing in, the overview, workers, locks, who did what and the API's reference in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from attemptlog import Task
from attemptlog.base.tokens import Tokens
from tests.api.access.teams import bearer, mint
from tests.support.commands import OWNER, command, running

pytestmark = pytest.mark.browser


def failed(task):
    return [*running(task), command("finish", task, try_number=1, state="failed")]


def test_the_form_refuses_a_bad_token_and_keeps_the_view_that_was_asked_for(page, attemptlog_stack):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{attemptlog_stack.url}/#/task?dag_id=no&run_id=such&task_id=task")
    token = attemptlog_stack.token
    for pasted, shown in (
        (token[:40], "That holds no whole token"),
        (token.replace(".", "x.", 1), "The token is not valid: it is cut short or damaged"),
        (Tokens("another key" * 8).mint("ada", "read", 600), "The token was not signed with this service's key"),
        (f"Open {attemptlog_stack.url}/#token={token}", "No such task"),
    ):
        page.get_by_label("Token").fill(pasted)
        page.keyboard.press("Enter")
        expect(page.get_by_role("main")).to_contain_text(shown)

    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()
    page.goto(f"{attemptlog_stack.url}/docs")
    page.get_by_text("/v1/tries").click()
    expect(page.locator("details[open]")).to_contain_text("dag_id required")
    assert all(url.startswith(attemptlog_stack.url) and attemptlog_stack.token not in url for url in asked)


def test_a_read_only_token_shows_no_actions_and_a_phone_needs_no_sideways_scroll(page, visit, attemptlog_stack, dag):
    attemptlog_stack.send_all(failed(Task(dag, "r" * 300, "t" * 300)))
    page.set_viewport_size({"width": 360, "height": 700})
    actions = page.get_by_role("button", name=re.compile("Clear|Mark")).or_(page.get_by_role("checkbox"))
    visit(f"tasks?q={dag}", scope="read")

    for link, shown in (
        (None, "Failed on try 1"),
        ("t" * 300, "Timeline"),
        ("Overview", "Throughput"),
        ("Who did what", "Any type"),
    ):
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


def test_workers_and_locks_show_who_has_what_and_who_waits(page, visit, proxy, attemptlog_stack, dag):
    stack, worker, lock = attemptlog_stack, f"<b>{dag}", f"{dag}/db"
    holder, waiter = Task(dag, "run", "holder"), Task(dag, "run", "waiter")
    announcement = {"name": worker, "timeout": 120, "capacity": {"queues": [dag], "slots": 3, "allow": ["echo *"]}}
    stack.http.put("/v1/executors", json=announcement).raise_for_status()
    stack.bring(holder, "scheduled", locks={lock: 1})
    stack.wait_for(holder, awaits_locks=False)
    stack.send_all([command("queue", holder, executor=worker), command("start", holder, try_number=1, **OWNER)])
    stack.bring(waiter, "scheduled", locks={lock: 1}, priority=5)
    visit("workers", through=proxy, token=mint(stack, "read"))

    expect(page.get_by_role("region", name=worker)).to_contain_text(
        re.compile(r"1 of 3 slots.*echo \*.*holder.*running")
    )
    expect(page.get_by_role("region", name="Queues")).to_contain_text(f"{dag}1 worker, 2 free slots")
    page.get_by_role("link", name="Locks").click()
    card = page.get_by_role("region", name=lock)
    expect(card).to_contain_text(re.compile("1 of 1 slot.*Held by.*holder.*1 waiting.*waiter.*priority 5"))

    stack.bring(holder, "success")
    expect(card.get_by_role("list", name="Held by")).to_contain_text("waiter")
    stack.bring(waiter, "success")
    page.goto(f"{proxy.url}/#/locks?name={lock}")
    expect(page.get_by_role("main")).to_contain_text("This lock is free")


def test_who_did_what_is_searched_paged_and_kept_in_the_address(page, visit, proxy, attemptlog_stack, dag):
    stack, tasks = attemptlog_stack, [Task(dag, "run", "load", index) for index in range(52)]
    stack.send_all([command("register", task) for task in tasks])
    mark = command("mark", tasks[3], state="skipped", note="<i>a holiday")
    stack.http.post("/v1/commands", json=mark, headers=bearer(mint(stack, subject=dag))).raise_for_status()
    stack.tries(tasks[3])
    rows = page.locator(".deeds tbody tr")
    visit("decisions", through=proxy)

    page.get_by_label("Dag id").fill(dag)
    page.keyboard.press("Enter")
    page.get_by_label("Type").select_option("register")
    page.get_by_role("combobox", name="Time").select_option("Last hour")
    page.wait_for_url(f"**/decisions?type=register&dag_id={dag}&since=1h")
    page.get_by_role("link", name="Next").click()
    expect(rows).to_have_count(2)
    page.reload()
    expect(page.get_by_label("Type")).to_have_value("register")
    page.get_by_role("link", name="Previous").click()
    expect(rows).to_have_count(50)

    page.get_by_label("Type").select_option("clear, mark, resume, forget")
    expect(rows).to_have_count(1)
    page.get_by_label("Type").select_option("Any type")
    rows.get_by_role("link", name=dag, exact=True).click()
    expect(rows).to_have_text([re.compile(r"mark.*load \[3\].*<i>a holiday")])
    expect(page.get_by_label("Actor")).to_have_value(dag)
    page.get_by_role("combobox", name="Time").select_option("Between…")
    page.get_by_label("From (UTC)").fill("2190-01-01T00:00")
    expect(page.get_by_role("main")).to_contain_text("No decision matches")
    page.get_by_label("Before (UTC)").fill("2100-01-01T00:00")
    expect(page.get_by_role("main")).to_contain_text("Since must be before until")


def test_the_counts_by_state_stay_in_line_when_a_name_wraps(page, visit, attemptlog_stack, task):
    attemptlog_stack.bring(task, None)
    page.set_viewport_size({"width": 1000, "height": 700})
    counts = page.locator(".tile strong")
    visit("")

    expect(counts).to_have_count(14)
    assert len({round(count.bounding_box()["y"]) for count in counts.all()}) == 2
