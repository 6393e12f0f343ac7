"""A headless Chromium, and pages that fail their test on any script error or refused resource."""

import asyncio
import os
import shutil
import uuid

import pytest

from attemptlog.base.tokens import Tokens
from tests.support.reverse_proxy import ReverseProxy

_QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture
def dag():
    """A Dag id that no other test uses."""
    return f"web-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def shared_chromium():
    """With Playwright's event loop, which counts as running only within `chromium`: no async test starts beside it."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=45_000)
    program = os.environ.get("ATTEMPTLOG_TEST_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*_QUIET.split(), "--disable-sync"])
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield browser, loop
        asyncio._set_running_loop(loop)


@pytest.fixture
def chromium(shared_chromium):
    browser, loop = shared_chromium
    asyncio._set_running_loop(loop)
    yield browser
    asyncio._set_running_loop(None)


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
    """Signs in with a link like the one that `dev` prints, and goes to a view. The stack is on Kafka and PostgreSQL."""

    def go(view, stack=attemptlog_stack, scope="operator", *, through=None, token=None):
        url = (through or stack).url
        page.goto(f"{url}/#token={token or Tokens.from_settings(stack.settings).mint('ada', scope, 600)}")
        page.wait_for_url(f"{url}/#/")
        page.goto(f"{url}/#/{view}")

    return go


@pytest.fixture
def proxy(attemptlog_stack):
    """For `visit(view, through=proxy)`."""
    with ReverseProxy(attemptlog_stack.url) as proxy:
        yield proxy
