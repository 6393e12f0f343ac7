"""With the service down or hung, no view shows what belongs to another address, or claims to be connected."""

import re

import pytest
from playwright.sync_api import expect

from attemptlog import Task
from tests.api.access.teams import mint

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("how", ["down", "bad_gateway", "hung"])
def test_a_new_address_shows_nothing_of_the_old_one(page, visit, proxy, attemptlog_stack, dag, how):
    attemptlog_stack.bring(Task(dag, "run", "the-old-row"), None)
    task = f"task?dag_id={dag}&run_id=run&task_id=the-old-row"
    main, connection = page.get_by_role("main"), page.locator(".connection")
    visit(f"tasks?q={dag}", through=proxy)
    expect(main).to_contain_text("the-old-row")
    expect(connection).to_have_text("Connected")

    with proxy.failing(how):
        page.get_by_role("searchbox").fill("another")
        page.wait_for_url("**/tasks?q=another")
        expect(main).to_contain_text(re.compile("Loading|Waiting for the service"))
        assert "the-old-row" not in main.inner_text()
        assert connection.inner_text() != "Connected"
        expect(connection).to_have_text("Disconnected")
        for view in ("tasks", "", "workers", "locks", f"decisions?dag_id={dag}", task):
            page.goto(f"{proxy.url}/#/{view}")
            expect(main).to_contain_text("Waiting for the service")
            assert not re.search("No task|No worker|No lock|No decision|No such", main.inner_text())
            assert connection.inner_text() == "Disconnected"
    expect(page.get_by_role("heading", name="the-old-row")).to_be_visible()
    expect(connection).to_have_text("Connected")


def test_what_stays_on_screen_is_dated_and_an_empty_list_is_not_believed(page, visit, proxy, attemptlog_stack, dag):
    main = page.get_by_role("main")
    visit("tasks", through=proxy, token=mint(attemptlog_stack, dags=[dag]))
    expect(main).to_contain_text(re.compile(r"No tasks yet.*\./run attemptlog run"))

    with proxy.failing("down"):
        expect(page.get_by_role("alert")).to_contain_text("The service did not answer. This is what was known at")
        assert "No tasks yet" not in main.inner_text()


def test_the_clocks_stop_at_the_time_that_the_banner_names(page, visit, proxy, attemptlog_stack, dag):
    announcement = {"name": dag, "timeout": 300, "capacity": {"queues": [dag], "slots": 1, "allow": []}}
    attemptlog_stack.http.put("/v1/executors", json=announcement).raise_for_status()
    heard = page.get_by_role("region", name=dag).locator("time")
    visit("workers", through=proxy)
    expect(heard).to_contain_text("s ago")

    with proxy.failing("down"):
        expect(page.get_by_role("alert")).to_contain_text("This is what was known at")
        known = heard.inner_text()
        page.wait_for_timeout(2500)
        assert heard.inner_text() == known
    expect(heard).not_to_have_text(known)
