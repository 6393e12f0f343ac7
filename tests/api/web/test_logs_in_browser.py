"""A try's log in Chromium, on Kafka and PostgreSQL and behind a path prefix."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.commands import command, running
from tests.support.task_page import region, view_of, write_log

pytestmark = pytest.mark.browser

LINES = 200_000
BROKEN = 123_456


@pytest.fixture
def stack(attemptlog_stack):
    return attemptlog_stack


@pytest.fixture
def open_log(page, visit, proxy, stack, task):
    def go(content):
        stack.send_all(running(task))
        write_log(stack, task, content)
        visit(view_of(task), through=proxy)
        return page.get_by_label("Log", exact=True)

    return go


def line(number):
    words = b"\x1b[31mERROR\x1b[0m: disk full \xff" if number == BROKEN else "é".encode() + b"." * 86
    return b"line %d %b\n" % (number, words)


def numbers_in(log):
    """Of the lines that the page holds. None may be missing, repeated or split."""
    rows = log.locator("> div").text_content().splitlines()
    numbers = [int(re.fullmatch(r"line (\d+) (é\.{86}|ERROR: disk full .)", it)[1]) for it in rows[:-1]]
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    return numbers


def top_line(log):
    return log.evaluate("""log => {
        log.scrollIntoView();
        const { left, top } = log.getBoundingClientRect();
        const { startContainer: { data }, startOffset } = document.caretRangeFromPoint(left + 22, top + 62);
        return Number(data.slice(startOffset).match(/\\d+/)[0]);
    }""")


def search(page, text):
    page.get_by_label("Search the log").fill(text)
    page.keyboard.press("Enter")
    return region(page, "Matches")


@pytest.mark.slow
def test_any_line_of_20_mb_can_be_found_reached_and_saved(page, open_log, proxy):
    stored = b"".join(map(line, range(LINES)))
    log = open_log(stored)
    expect(log).to_contain_text(f"line {LINES - 1} ")

    matches = search(page, "error: DISK")
    expect(matches).to_contain_text("1 line with “error: DISK” in all that was stored")
    expect(log.get_by_text("ERROR")).to_be_in_viewport()
    assert numbers_in(log)[0] < BROKEN

    # Far enough back for the later lines to be dropped.
    for _ in range(9):
        first = numbers_in(log)[0]
        log.get_by_role("button", name="Show earlier lines").click()
        expect(log).to_contain_text(f"line {first - 1} ")
        assert abs(top_line(log) - first) <= 3
    last = numbers_in(log)[-1]
    assert last < BROKEN
    log.evaluate("log => { log.scrollTop = log.scrollHeight }")
    expect(log).to_contain_text(f"line {last + 100} ")
    assert len(numbers_in(log)) < 15_000

    page.get_by_role("button", name="From the start").click()
    expect(log).to_contain_text("line 0 ")
    assert top_line(log) <= 3

    expect(search(page, "line 19").get_by_role("listitem")).to_have_count(100)
    page.get_by_role("button", name="Search on").click()
    expect(matches.get_by_role("listitem")).to_have_count(200)
    expect(search(page, "absent")).to_contain_text("No line with “absent” in all")

    with page.expect_download() as download, proxy.failing("hung", paths=("/v1/logs/download",)):
        page.get_by_role("button", name="Download").click()
        page.get_by_role("button", name="To the end").click()
        expect(page.get_by_role("button", name="Downloading…")).to_be_visible()
        page.get_by_role("link", name="Overview").click()
    assert download.value.path().read_bytes() == stored


def test_colours_are_drawn_progress_is_collapsed_and_other_codes_are_hidden(page, open_log, stack, task):
    first = (
        "\x1b[1;31mred\x1b[0m \x1b[38;5;33mblue\x1b[m \x1b[38;2;0;160;0mgreen\x1b[39m plain\r\n"
        "\x1b]0;a title\x07\x1b[?25l\x1b[2J\x1b(B\x1b]8;;javascript:alert(1)\x1b\\<b>link</b>\x1b]8;;\x1b\\\x07\x00\n"
        "spin |\b/\n\x1b]never ended\n  1%\r 50%\r\x1b[3"
    )
    log = open_log(first)
    before = "red blue green plain\n<b>link</b>\nspin /\n\n"
    expect(log).to_contain_text("50%")
    assert log.text_content() == f"{before} 50%"

    write_log(stack, task, "2m100%\nstill green\x1b[0m\n", len(first))
    expect(log).to_contain_text("still green")
    assert log.text_content() == f"{before}100%\nstill green\n"
    expect(log.locator("span")).to_have_text(["red", "blue", "green", "100% still green"])
    colours = log.evaluate("log => [log, ...log.querySelectorAll('span')].map((it) => getComputedStyle(it).color)")
    assert len(set(colours)) == 5
    expect(log.locator(":not(div, span)")).to_have_count(0)


def test_a_search_or_download_that_fails_says_so(page, open_log, proxy, stack, task):
    expect(open_log("one line\n")).to_have_text("one line")
    stack.send(command("finish", task, try_number=1, state="success"))
    with proxy.failing("bad_gateway", paths=("/v1/logs/",)):
        expect(search(page, "line")).to_contain_text("The search failed")
        page.get_by_role("button", name="Download").click()
        expect(page.get_by_role("dialog")).to_contain_text("The log was not downloaded")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Search on").click()
    expect(region(page, "Matches").get_by_role("listitem")).to_have_text(["one line"])
