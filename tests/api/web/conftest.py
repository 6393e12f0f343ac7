"""A headless Chromium, and pages that fail their test on any script error or refused resource."""

import os
import shutil
import uuid

import pytest

from attemptlog.base.tokens import Tokens

_QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture
def dag():
    """A Dag id that no other test uses."""
    return f"web-{uuid.uuid4().hex[:12]}"


# Not for the whole session: Playwright keeps an event loop running, beside which no async test can start.
@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=45_000)
    program = os.environ.get("ATTEMPTLOG_TEST_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*_QUIET.split(), "--disable-sync"])


@pytest.fixture
def page(chromium):
    faults = []
    with chromium.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(45_000)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        yield page
    assert faults == []


@pytest.fixture
def visit(page, attemptlog_stack):
    """Signs in with a link like the one that `dev` prints, and goes to a view."""

    def go(view, stack=attemptlog_stack, scope="operator"):
        page.goto(f"{stack.url}/#token={Tokens.from_settings(stack.settings).mint('ada', scope, 600)}")
        page.wait_for_url(f"{stack.url}/#/")
        page.goto(f"{stack.url}/#/{view}")

    return go
