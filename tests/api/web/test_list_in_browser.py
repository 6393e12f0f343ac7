"""The task list in Chromium, on Kafka and PostgreSQL and behind a path prefix."""

import re
import uuid

import pytest
from playwright.sync_api import expect

from attemptlog import Task
from tests.api.access.teams import mint
from tests.support.commands import command, launch, running

pytestmark = pytest.mark.browser


@pytest.fixture
def stack(attemptlog_stack):
    return attemptlog_stack


@pytest.fixture
def rows(page):
    return page.locator(".tasks tbody tr")


@pytest.fixture
def dialog(page):
    return page.get_by_role("dialog")


@pytest.fixture
def many(stack, dag):
    tasks = [Task(dag, "run", "load", index) for index in range(105)]
    stack.send_all([command("register", task) for task in tasks])
    stack.http.get("/v1/tasks", params={"fresh": True, "limit": 1}).raise_for_status()
    return tasks


def ends(task, state):
    return command("finish", task, try_number=1, state=state)


def states(stack, task):
    return [it["state"] for it in stack.tries(task)]


def test_a_search_loses_no_letter_and_stays_in_the_address(page, visit, proxy, stack, dag, many, rows):
    visit("", through=proxy)
    with proxy.failing("hung"):
        page.keyboard.type(f"/{dag}")
        expect(page.get_by_role("searchbox")).to_have_value(dag)
    expect(page.get_by_role("main")).to_contain_text(f"whose Dag, run or task id starts with {dag}")
    expect(page.get_by_role("status")).to_have_text("105 tasks")

    page.get_by_role("button", name="running").click()
    page.get_by_label("Changed").select_option("Last hour")
    page.wait_for_url(f"**/tasks?q={dag}&state=running&since=1h")
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value(dag)
    expect(page.get_by_role("main")).to_contain_text("No task matches")
    page.get_by_role("searchbox").focus()
    stack.send_all(launch(many[7]))
    expect(rows).to_have_text([re.compile(r"load \[7\].*Running on worker-1")])
    expect(page.get_by_role("searchbox")).to_be_focused()


def test_back_and_reload_keep_the_page_the_ticks_and_the_scroll_position(page, visit, proxy, dag, many, rows):
    visit(f"tasks?q={dag}", through=proxy)
    page.get_by_role("link", name="Next").press("Enter")
    page.wait_for_url(re.compile("cursor="))
    expect(page.locator(".results")).to_be_focused()
    rows.nth(30).get_by_role("checkbox").check()
    name, scrolled = rows.nth(30).locator("strong").inner_text(), page.evaluate("scrollY")
    assert scrolled > 500
    expect(page.get_by_role("button", name="Clear 1 selected task…")).to_be_in_viewport()

    rows.nth(30).get_by_role("link").click()
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(rows.nth(30).get_by_label(f"Select {name}")).to_be_checked()
        assert page.evaluate("scrollY") == scrolled
        expect(rows.nth(30).get_by_role("link").first).to_be_focused()

    page.get_by_role("link", name="Previous").click()
    page.wait_for_url(f"**/tasks?q={dag}")
    expect(page.get_by_role("button", name="Clear 1 selected task…")).to_be_visible()


def test_a_bulk_clear_spares_what_has_changed_since_it_was_ticked(page, visit, proxy, stack, dag, rows, dialog):
    tasks = still, succeeded, resumed, marked = [Task(dag, "run", it) for it in ("still", "done", "resumed", "marked")]
    stack.send_all([step for task in tasks for step in running(task)])
    visit(f"tasks?q={dag}&state=running", through=proxy)
    expect(rows).to_have_count(4)
    page.get_by_label("Select this page").check()

    stack.send_all([ends(succeeded, "success"), ends(resumed, "deferred"), command("resume", resumed)])
    stack.send_all(launch(resumed))
    expect(rows.filter(has_text="done")).to_contain_text(re.compile("success.*Changed since you ticked it as running"))
    page.get_by_role("button", name="Clear 4 selected tasks…").click()
    expect(dialog.get_by_role("row", name="done")).to_contain_text("try 1 was running. Try 1 is now success")
    expect(dialog.get_by_role("row", name="resumed")).to_contain_text("is now running again, and is left alone")
    expect(dialog).to_contain_text("This stops 2 running tasks")

    stack.send(command("mark", marked, state="failed"))
    page.get_by_label("Note").fill("the source is fixed")
    page.get_by_role("button", name="Clear 2 tasks").click()
    expect(dialog.get_by_role("heading")).to_have_text("Cleared 1 of 4 tasks")
    expect(dialog.get_by_role("row", name="marked")).to_contain_text("Try 1 is now failed, and was left alone")
    assert [states(stack, task) for task in tasks] == [["restarting"], ["success"], ["running"], ["failed"]]
    clear = list(stack.client.decisions(still))[-1]
    assert (clear.actor, clear.note) == ("ada", "the source is fixed")
    page.keyboard.press("Escape")
    expect(page.locator(".results")).to_be_focused()


def test_clearing_all_matching_leaves_other_runs_and_airflows_tasks(page, visit, proxy, stack, dag, rows, dialog):
    ours, other_run, theirs = Task(dag, "run_1", "ours"), Task(dag, "run_10", "ours"), Task(dag, "run_1", "theirs")
    dispatch = {"external": {"id": uuid.uuid4(), "try_number": 1}, "policy": {"run": {"workload": dag}}}
    stack.send_all([*running(ours), *running(other_run), command("dispatch", theirs, command_id=dag, **dispatch)])
    visit(f"tasks?q={dag}/run_1", through=proxy)
    expect(rows).to_have_count(2)
    expect(rows.filter(has_text="Airflow").get_by_role("link")).to_contain_text("theirs")
    expect(rows.filter(has_text="Airflow").get_by_role("checkbox")).to_have_count(0)
    stack.wait_for(ours, "running")

    page.get_by_role("button", name="Clear all matching…").click()
    expect(dialog.get_by_role("row", name="theirs")).to_contain_text("only there")
    page.get_by_role("button", name="Clear 1 task").click()
    expect(dialog.get_by_role("heading")).to_have_text("Cleared 1 of 2 tasks")
    assert (states(stack, ours), states(stack, other_run)) == (["restarting"], ["running"])
    assert "clear" not in [it.type for it in stack.client.decisions(theirs)]
    stack.send(command("withdraw", theirs, workload=dag))


def test_a_bulk_clear_that_fails_or_changes_nothing_says_so(page, visit, proxy, stack, dag, dialog):
    stack.bring(Task(dag, "run", "load"), "restarting")
    visit(f"tasks?q={dag}", through=proxy)
    page.get_by_label("Select load").check()
    with proxy.failing("down", ("/ui/tasks/named",)):
        page.get_by_role("button", name="Clear 1 selected task…").click()
        expect(dialog).to_contain_text(re.compile("Nothing was cleared.*did not answer"))
    page.keyboard.press("Escape")

    page.get_by_role("button", name="Clear 1 selected task…").click()
    page.get_by_role("button", name="Clear 1 task").click()
    expect(dialog).to_contain_text(re.compile("Nothing was cleared.*already cleared"))


def test_a_row_says_why_a_task_ended_or_waits(page, visit, stack, dag, rows):
    failed, forgiven, overruled, rerun, stuck, theirs = (Task(dag, "run", "load", index) for index in range(6))
    for task in (failed, forgiven):
        stack.send_all([*running(task), ends(task, "failed") | {"error": "<b>no disk"}])
    stack.send_all([*running(overruled), ends(overruled, "success"), command("mark", overruled, state="failed")])
    # The last of each pair changes nothing.
    stack.send_all([command("mark", forgiven, state="success", note=note) for note in ("sent by hand", "again")])
    stack.send(command("mark", failed, state="failed"))
    stack.send_all([*running(rerun), ends(rerun, "failed"), command("mark", rerun, state="success")])
    stack.send_all([command("clear", rerun), *launch(rerun, 2), ends(rerun, "success") | {"try_number": 2}])
    stack.bring(stuck, "scheduled", queue=dag, run={"argv": ["true"]})
    external = {"id": uuid.uuid4(), "try_number": 1}
    stack.send(command("dispatch", theirs, external=external, command_id=dag))
    stack.send_all([*launch(theirs)[1:], ends(theirs, "failed")])
    stack.send(command("observe", theirs, external=external, state="success", action="marked", by="alice"))
    visit("tasks", token=mint(stack, "read", dags=[dag]))

    for task, words in (
        (failed, "Failed on try 1<b>no disk"),
        (forgiven, re.compile(r"^Marked success on try 1( by \w+)?sent by hand$")),
        (overruled, re.compile("^Marked failed on try 1")),
        (theirs, "AirflowMarked success on try 1 in Airflow by alice"),
        (rerun, "Succeeded on try 2"),
        (stuck, re.compile("^Waiting, with no worker to take it")),
    ):
        expect(rows.filter(has_text=f"load [{task.map_index}]").locator(".doing")).to_have_text(words)

    for view, region in (("Overview", "Without a worker"), ("Workers", "Queues")):
        page.get_by_role("link", name=view).click()
        queue = page.get_by_role("region", name=region, exact=True).get_by_role("listitem").filter(has_text=dag)
        expect(queue).to_contain_text(re.compile("1 waiting.*No (live )?worker .* take it"))
    stack.bring(stuck, "skipped")


def test_a_phone_shows_the_whole_run_id(page, visit, stack, dag, rows):
    stack.bring(Task(f"{dag}_nightly_report", "scheduled__2026-12-24T00:00:00+00:00", "load"), None)
    page.set_viewport_size({"width": 360, "height": 700})
    visit(f"tasks?q={dag}")

    run, cell = rows.locator("bdi").last.bounding_box(), rows.locator(".name").bounding_box()
    assert run["x"] + run["width"] <= cell["x"] + cell["width"] <= 360
