"""Ordinary mishaps: a proxy that answers for the service, a tab that slept, a stuck projector and a nervous hand."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from attemptlog.tables.stalls import Stall
from tests.api.access.teams import mint
from tests.support.commands import command, running
from tests.support.task_page import view_of, wait_without_end, write_log

pytestmark = pytest.mark.browser

DATA = re.compile("/v1/|/ui/(?!static)")


@pytest.fixture
def stack(embedded_stack):
    return embedded_stack


@pytest.fixture
def main(page):
    return page.get_by_role("main")


@pytest.fixture
def dialog(page):
    return page.get_by_role("dialog")


@pytest.fixture
def shown(page, visit, stack, task):
    """The page of a running task."""
    stack.send_all(running(task))
    write_log(stack, task, "one line\n")
    visit(view_of(task), stack)
    expect(page.get_by_label("Log", exact=True)).to_have_text("one line")


def proxys_page(status):
    return lambda route: route.fulfill(status=status, content_type="text/html", body="<h1>Please sign in</h1>")


def hold(page, address):
    """Leaves such requests unanswered. Gives a function that waits for the first."""
    held = []
    page.route(address, lambda route: held.append(route))

    def first():
        while not held:
            page.wait_for_timeout(20)
        return held[0]

    return first


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_proxys_page_neither_signs_out_nor_denies_the_task(page, shown, main):
    for status in (404, 401, 403, 429, 200):
        page.route(DATA, proxys_page(status))
        expect(page.get_by_role("alert")).to_contain_text(re.compile(f"proxy.*{status}.*This is what was known"))
        expect(main).to_contain_text("Last known: Running")
    page.unroute(DATA)
    expect(page.locator(".connection")).to_have_text("Connected")


def test_a_proxys_page_is_not_saved_as_the_log(page, shown, dialog):
    page.route("**/v1/logs/download?*", proxys_page(200))
    press(page, "Download")
    expect(dialog).to_contain_text(re.compile("The log was not downloaded.*proxy"))


@pytest.mark.parametrize("answer", [{"status": 408, "body": "Timeout"}, {"json": {"status": "maintenance"}}])
def test_a_proxys_answer_to_a_command_leaves_its_fate_open(page, shown, dialog, stack, task, answer):
    page.route("**/v1/commands", lambda route: route.fetch() and route.fulfill(**answer), times=1)
    press(page, "Clear…")
    press(page, "Clear")
    expect(dialog).to_contain_text("It may have been applied")
    press(page, "Send again")
    expect(dialog).to_contain_text("The first sending had arrived")


def test_an_answer_that_cannot_be_drawn_does_not_freeze_the_old_picture(page, shown, main):
    page.get_by_role("link", name="Tasks", exact=True).click()
    expect(page.locator(".tasks")).to_be_visible()
    page.evaluate("() => { window.reportError = () => {} }")
    page.route("**/ui/tasks?*", lambda route: route.fulfill(json={"tasks": [{}] * 50, "matches": None}))
    page.get_by_role("searchbox").fill("another")
    expect(main).to_contain_text("Reload the page")
    expect(page.locator(".tasks")).to_have_count(0)


def test_a_forgotten_task_does_not_come_back_in_an_outage(page, shown, main, stack, task):
    stack.send_all([command("finish", task, try_number=1, state="success"), command("forget", task)])
    expect(main).to_contain_text("No such task")
    page.route(DATA, lambda route: route.abort())
    expect(page.locator(".connection")).to_have_text("Disconnected")
    expect(main).to_contain_text("Waiting for the service")


def test_after_a_sleep_the_old_picture_is_dated(page, shown, main):
    wait_without_end(page)
    hold(page, "**/ui/task?*")()
    # A sleep moves the wall clock, but not the one that timers use.
    page.evaluate("() => { const now = Date.now; Date.now = () => now() + 3_600_000 }")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("This tab was asleep.*This is what was known at"))
    expect(main).to_contain_text("Last known: Running")


def test_a_dialog_that_comes_back_over_another_task_names_its_own(page, shown, dialog, stack, task):
    other = replace(task, task_id="other")
    stack.bring(other, None)
    wait_without_end(page)
    sending = hold(page, "**/v1/commands")
    press(page, "Clear…")
    press(page, "Clear")
    page.goto(f"{stack.url}/#/{view_of(other)}")
    expect(page.get_by_role("heading", level=1)).to_have_text("other")
    sending().abort()
    expect(dialog).to_contain_text(re.compile(f"{re.escape(str(task))}.*Send again"))


def test_a_token_swapped_behind_the_tabs_back_is_noticed_and_sends_nothing(page, shown, dialog, stack, task):
    # No storage event reaches a page that waits in the browser's history, nor the page that writes.
    press(page, "Clear…")
    swap = "token => { localStorage['attemptlog.token'] = token; document.querySelector('dialog .primary').click() }"
    page.evaluate(swap, mint(stack, subject="grace"))
    expect(page.locator(".who")).to_have_text("grace")
    assert [it["state"] for it in stack.tries(task)] == ["running"]


def test_the_second_half_of_a_double_click_or_a_held_key_dismisses_no_refusal(page, shown, dialog, stack, task):
    press(page, "Mark as…")
    stack.send(command("finish", task, try_number=1, state="success"))
    page.get_by_role("button", name="Mark", exact=True).focus()
    page.keyboard.down("Enter")
    expect(dialog).to_contain_text("Nothing was changed")
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    assert dialog.is_visible()

    page.get_by_role("button", name="Close").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert dialog.is_visible()
    press(page, "Close")
    expect(dialog).to_have_count(0)


def test_a_stall_with_little_lag_is_told_and_so_is_a_log_that_cannot_be_checked(page, shown, stack):
    status = stack.http.get("/v1/status").json()
    halted = Stall(cause="projector_halted", detail="its projector has halted it")
    status["partitions"][0] |= {"projector_lag": 3, "stalls": [halted.model_dump()]}
    page.route("**/v1/status*", lambda route: route.fulfill(json=status))
    expect(page.get_by_role("alert")).to_contain_text("The tables are 3 decisions behind")

    page.route("**/v1/status*", lambda route: route.fulfill(status=503, json={"detail": "no partition answers"}))
    expect(page.get_by_role("alert")).to_contain_text("The partitions cannot be checked")


def test_a_restored_tick_does_not_pass_to_a_new_task_of_the_same_name(page, visit, dialog, stack, task):
    stack.bring(task, "failed")
    visit(f"tasks?q={task.run_id}", stack)
    page.get_by_label("Select this page").check()
    stack.send(command("forget", task))
    stack.bring(task, "failed")
    page.reload()
    press(page, "Clear 1 selected task…")
    expect(dialog).to_contain_text(re.compile("Nothing was cleared.*forgotten since.*A new task of the same name"))
