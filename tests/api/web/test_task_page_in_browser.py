"""A task's page in Chromium, on Kafka and PostgreSQL."""

import re
import sys
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from attemptlog import Task
from tests.support.commands import command, launch, running
from tests.support.task_page import region, tabs, view_of, write_log

pytestmark = pytest.mark.browser

# The first try fails. The next writes one line, and another once the test has made a file.
FAILS_ONCE = """
import pathlib, sys, time
folder = pathlib.Path(sys.argv[1])
if not (folder / "tried").exists():
    (folder / "tried").touch()
    sys.exit("the first try broke")
print("the second try began", flush=True)
while not (folder / "go").exists():
    time.sleep(0.05)
print("the second try ended")
"""
# Asked to stop, it lingers until the test has made a file.
SLOW_TO_STOP = """
import os, pathlib, signal, sys, time
def linger(*_):
    print("asked to stop", flush=True)
    while not pathlib.Path(sys.argv[1], "go").exists():
        time.sleep(0.05)
    sys.exit(1)
signal.signal(signal.SIGTERM, linger)
print("working as", os.getpid(), flush=True)
time.sleep(200)
"""
MARKUP = '<img src=x onerror="document.title=1"><b>&amp; #?%'


@pytest.fixture
def stack(attemptlog_stack):
    return attemptlog_stack


@pytest.fixture
def run(stack, task, tmp_path):
    children = []

    def start(script, *options):
        path = f"{task.dag_id}/{task.run_id}/{task.task_id}"
        argv = [sys.executable, "-c", script, str(tmp_path)]
        children.append(stack.spawn("run", path, "--heartbeat-interval", "0.2", *options, "--", *argv))

    yield start
    (tmp_path / "go").touch()
    for child in children:
        child.stop()


def logs_asked_for(page):
    tries = []
    page.on("request", lambda it: "/v1/logs" in it.url and tries.extend(parse_qs(urlsplit(it.url).query)["try_number"]))
    return tries


def let_it_poll(page):
    for _ in range(2):
        page.wait_for_event("response", lambda response: "/ui/task?" in response.url)


def clear(page, note=""):
    page.get_by_role("button", name="Clear…").click()
    page.get_by_label("Note").fill(note)
    page.get_by_role("button", name="Clear", exact=True).dblclick()


def test_a_pending_retry_counts_down_asks_for_no_log_and_then_streams(page, visit, stack, task, run, tmp_path):
    run(FAILS_ONCE, "--retries", "1", "--retry-delay", "3000")
    stack.wait_for(task, "up_for_retry")
    asked = logs_asked_for(page)
    page.clock.set_system_time(datetime.now(UTC) + timedelta(days=3))
    visit(view_of(task))

    expect(tabs(page)).to_have_text(["Try 1 failed", "Try 2 up for retry"])
    expect(region(page, "Tries")).to_contain_text(re.compile(r"Try 2 has not started.*due in 4\d\smin"))
    expect(region(page, "Timeline")).to_contain_text("backing off")
    headline = region(page, "Status").get_by_role("heading")
    expect(headline).not_to_have_text(headline.inner_text())
    let_it_poll(page)
    assert asked == []

    page.get_by_role("link", name="See the log of try 1").click()
    expect(page.get_by_label("Log", exact=True)).to_contain_text("the first try broke")
    tabs(page).first.press("ArrowRight")
    expect(region(page, "Tries")).to_contain_text("Try 2 has not started")
    assert set(asked) == {"1"}

    stack.send(command("clear", task))
    expect(page.get_by_label("Log", exact=True)).to_contain_text("the second try began")
    (tmp_path / "go").touch()
    expect(page.get_by_label("Log", exact=True)).to_contain_text("the second try began\nthe second try ended")
    expect(tabs(page)).to_have_text(["Try 1 failed", "Try 2 success"])


def test_a_running_clear_from_click_to_replacement(page, visit, stack, task, run, tmp_path):
    run(SLOW_TO_STOP, "--grace", "120")
    first = stack.wait_for(task, "running")
    visit(view_of(task))
    log = page.get_by_label("Log", exact=True)
    expect(log).to_contain_text(re.compile(r"working as \d+"))
    first_words = log.inner_text().strip()

    clear(page, "bad input")
    expect(region(page, "Status")).to_contain_text("Waiting for the worker to stop")
    expect(region(page, "Status")).to_contain_text(first["hostname"])
    expect(region(page, "Status")).to_contain_text(re.compile(r"Waited so far\d.*Last sign of life\d.* ago"))
    expect(log).to_contain_text("asked to stop")
    expect(tabs(page)).to_have_count(0)
    assert [(it["try_number"], it["state"]) for it in stack.tries(task)] == [(1, "restarting")]

    (tmp_path / "go").touch()
    expect(tabs(page)).to_have_text(["Try 1 failed cleared", "Try 2 running"])
    expect(log).to_contain_text("working as")
    expect(log).not_to_contain_text(first_words)
    old, new = region(page, "Timeline").get_by_role("listitem").all()
    expect(old).to_contain_text(re.compile(f"cleared{first['attempt_id']}.*shutting down.*supervisor confirmed"))
    expect(new).to_contain_text(stack.tries(task)[1]["attempt_id"])
    expect(region(page, "Decisions").get_by_text('cleared by ada with the note "bad input"')).to_have_count(1)


def test_a_mark_whose_answer_was_lost_is_sent_again_as_the_same_command(page, visit, stack, task):
    stack.send(command("register", task))
    visit(view_of(task))
    expect(region(page, "Tries")).to_contain_text("No attempt is allocated")
    page.route("**/v1/commands", lambda route: route.fetch() and route.abort(), times=1)

    page.get_by_role("button", name="Mark as…").click()
    page.get_by_role("combobox").select_option("skipped")
    page.get_by_role("button", name="Mark", exact=True).click()
    page.get_by_role("button", name="Send again").click()

    expect(region(page, "Status")).to_contain_text("Marked skipped before any attempt")
    expect(region(page, "Decisions")).to_contain_text("its command_id had already been accepted")


def test_markup_stays_text(page, visit, stack, dag):
    task = Task(dag + MARKUP, f"a/{MARKUP}</b>", MARKUP, 3)
    start = command("start", task, try_number=1, hostname=MARKUP, pid=1)
    stack.send_all([*running(task)[:-1], start, command("finish", task, try_number=1, state="failed", error=MARKUP)])
    write_log(stack, task, f"<script>document.title=1</script>{MARKUP}")
    injected = page.locator(":is(main, dialog) :is(img, b, script)")

    visit(f"tasks?{urlencode({'q': task.dag_id})}")
    expect(page.locator(".tasks")).to_contain_text(f"{task.dag_id} / {task.run_id}")
    expect(injected).to_have_count(0)
    page.locator(".tasks").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{MARKUP} [3]")
    expect(page.get_by_label("Log", exact=True)).to_have_text(f"<script>document.title=1</script>{MARKUP}")
    expect(page.get_by_label("Error")).to_have_text(MARKUP)
    expect(injected).to_have_count(0)

    clear(page, f"note {MARKUP}")
    expect(region(page, "Decisions")).to_contain_text(f"note {MARKUP}")
    page.get_by_role("button", name="JSON").first.click()
    expect(page.locator(".raw")).to_contain_text('"note": "note <img src=x')
    expect(injected).to_have_count(0)
    expect(page).to_have_title(f"{MARKUP} [3] · attemptlog")


def test_hundreds_of_tries_are_reached_a_few_at_a_time(page, visit, stack, task):
    commands = [command("register", task, retries=200, retry_delay=0)]
    for number in range(1, 201):
        commands += [*launch(task, number), command("finish", task, try_number=number, state="up_for_retry")]
    stack.send_all(commands)
    visit(view_of(task))
    expect(tabs(page).last).to_have_text("Try 201 up for retry")
    expect(tabs(page)).to_have_count(8)

    page.get_by_label("Go to try").fill("57")
    page.keyboard.press("Enter")
    expect(region(page, "Tries")).to_contain_text("Log of try 57")
    page.get_by_role("link", name="Older").click()
    expect(region(page, "Tries")).to_contain_text("Tries 42 to 49 of 201")
    expect(region(page, "Decisions").get_by_role("listitem")).to_have_count(5)
    page.get_by_role("link", name="All tries").click()
    page.get_by_role("button", name="Show older decisions").click()
    expect(region(page, "Decisions").get_by_role("listitem")).to_have_count(130)


def test_a_long_log_opens_at_its_end_and_updates_leave_a_reader_alone(page, visit, stack, task):
    stack.send_all(running(task, retries=1))
    text = "".join(f"line {number}\n" for number in range(80_000))
    write_log(stack, task, text)
    visit(view_of(task))
    log = page.get_by_label("Log", exact=True)
    expect(log).to_contain_text("line 79999")
    assert len(log.text_content()) < len(text) / 10

    log.focus()
    log.evaluate("log => { log.scrollTop = 500; getSelection().selectAllChildren(log.firstChild) }")
    reader = "log => [log.scrollTop, String(getSelection()), document.activeElement === log]"
    before = log.evaluate(reader)
    write_log(stack, task, "the last words\n", len(text))
    stack.send(command("finish", task, try_number=1, state="up_for_retry"))
    expect(tabs(page)).to_have_text(["Try 1 failed", "Try 2 up for retry"])
    expect(log).to_contain_text("the last words")
    assert log.evaluate(reader) == before

    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert download.value.path().read_text() == text + "the last words\n"
    page.get_by_role("button", name="From the start").click()
    expect(log).to_contain_text("line 0\nline 1\n")
