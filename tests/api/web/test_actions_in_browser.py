"""Clear and mark on a task's page, on Kafka and PostgreSQL and behind a path prefix."""

import re
from functools import partial

import pytest
from playwright.sync_api import expect

from tests.support.commands import OWNER, command, launch, running
from tests.support.task_page import region, view_of, wait_without_end

pytestmark = pytest.mark.browser


@pytest.fixture
def stack(attemptlog_stack):
    return attemptlog_stack


@pytest.fixture
def ask(page, visit, proxy, stack, task):
    """Opens a dialog on the task as it is now, and gives the dialog and its button."""

    def open_dialog(verb):
        stack.tries(task)
        visit(view_of(task), through=proxy)
        page.get_by_role("button", name=re.compile(f"^{verb}.*…")).click()
        return page.get_by_role("dialog"), page.get_by_role("button", name=verb, exact=True)

    return open_dialog


def finish(task, state, try_number=1):
    return command("finish", task, try_number=try_number, state=state, **OWNER)


def retrying(task):
    return [*running(task, retries=1, retry_delay=0), finish(task, "up_for_retry")]


def failed(task):
    return [*running(task), finish(task, "failed")]


# What was on screen, the button, what happens while its dialog is open, and what the dialog then says.
STALE = {
    "a mark would cancel a clear": (
        running,
        "Mark",
        lambda task: [command("clear", task)],
        "It was running when you looked. Try 1 is now restarting",
    ),
    "a clear would archive a success": (
        retrying,
        "Clear",
        lambda task: [*launch(task, 2), finish(task, "success", 2)],
        "It was up for retry when you looked, and has been handed to a worker since. Try 2 is now success",
    ),
    "a mark would overwrite a success": (
        running,
        "Mark",
        lambda task: [finish(task, "success")],
        "It was running when you looked. Try 1 is now success",
    ),
    "it went round to the same state": (
        running,
        "Clear",
        lambda task: [finish(task, "deferred"), command("resume", task), *launch(task)[1:]],
        "has been handed to a worker since. Try 1 is now running",
    ),
    "it was replaced": (
        running,
        "Mark",
        lambda task: [command("clear", task), finish(task, "server_terminated"), *launch(task, 2)],
        "replaced by try 2, which was left alone",
    ),
    "it was forgotten and came again": (
        failed,
        "Clear",
        lambda task: [command("forget", task), *failed(task)],
        "forgotten since. A new task of the same name was left alone",
    ),
    "there was nothing to clear": (
        lambda task: [command("register", task)],
        "Clear",
        lambda task: [],
        "nothing to clear",
    ),
}


@pytest.mark.parametrize(("seen", "verb", "meanwhile", "why"), STALE.values(), ids=STALE)
def test_nothing_changes_and_the_dialog_says_why(ask, stack, task, seen, verb, meanwhile, why):
    stack.send_all(seen(task))
    dialog, press = ask(verb)
    assert all(decision.outcome == "applied" for decision in stack.send_all(meanwhile(task)))
    before = stack.client.describe(task, fresh=True)
    # The page behind the dialog catches up, which must not move the guard.
    expect(dialog.page.locator(".titled .badge")).to_have_text((before.task.state or "no state").replace("_", " "))

    press.click()

    expect(dialog.get_by_role("heading")).to_have_text("Nothing was changed")
    expect(dialog).to_contain_text(why)
    assert stack.client.describe(task, fresh=True) == before


def test_a_clear_whose_answer_was_lost_is_not_applied_to_the_rerun(ask, proxy, stack, task):
    stack.send_all(failed(task))
    dialog, press = ask("Clear")
    with proxy.failing("unanswered", paths=("/v1/commands",)):
        press.click()
        expect(dialog).to_contain_text("It may have been applied")
    stack.send_all([*launch(task, 2), finish(task, "failed", 2)])

    dialog.get_by_role("button", name="Send again").click()

    expect(dialog).to_contain_text(re.compile("The first sending had arrived.*Try 2 is now failed"))
    assert [it["state"] for it in stack.tries(task)] == ["failed", "failed"]


def test_a_refusal_is_shown_even_if_the_dialog_was_closed_before_it_came(page, ask, proxy, stack, task):
    stack.send_all(running(task))
    dialog, press = ask("Mark")
    stack.send(finish(task, "success"))
    wait_without_end(page)
    with proxy.failing("hung", paths=("/v1/commands",)):
        press.click()
        expect(dialog).to_contain_text("Sending…")
        page.keyboard.press("Escape")
        expect(dialog).to_have_count(0)
    expect(dialog).to_contain_text("Nothing was changed")


@pytest.mark.parametrize("how", ["down", "hung"])
def test_an_outage_stops_the_clocks_and_shows_no_try_as_another(page, visit, proxy, stack, task, how):
    stack.send_all([*retrying(task), *launch(task, 2)])
    visit(view_of(task), through=proxy)
    status = partial(region, page, "Status")
    expect(status()).to_contain_text("Last sign of life")

    with proxy.failing(how):
        expect(status()).to_contain_text("Last known: Running on worker-1")
        expect(status()).not_to_contain_text("Last sign of life")
        expect(region(page, "Tries")).to_contain_text(re.compile("cannot be read|waiting for the service"))
        page.get_by_role("link", name="Try 1").first.click()
        expect(page.get_by_role("main")).not_to_contain_text(re.compile("Log of try 2|Try 2 was started"))
    expect(region(page, "Tries")).to_contain_text("Log of try 1")
    expect(status()).to_contain_text("Last sign of life")
