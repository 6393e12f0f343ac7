"""Fixtures that the whole suite shares. The servers come from the `attemptlog.testing` plugin."""

import gc
import uuid
from contextlib import ExitStack

import pytest

from attemptlog import Task
from attemptlog.testing import Stack

ADAPTERS = ["embedded", "kafka"]
# Tests that need more than Python and the two servers, or take minutes. Each is selected by the flag of its name.
OPT_IN = {
    "sdk": "installs and runs real Airflow Task SDK workers",
    "browser": "drives the web page in Chromium",
    "slow": "starts many processes or clusters of its own, or installs tools",
}


def pytest_addoption(parser):
    for marker, description in OPT_IN.items():
        parser.addoption(f"--{marker}", action="store_true", help=f"also run what {description}")


def pytest_configure(config):
    # As the program does. Imports and the simulation take much longer at the default.
    gc.set_threshold(50_000, 20, 20)
    for marker, description in OPT_IN.items():
        config.addinivalue_line("markers", f"{marker}: {description}")


def pytest_collection_modifyitems(config, items):
    unwanted = [marker for marker in OPT_IN if not config.getoption(f"--{marker}")]
    left_out = {item for item in items if any(map(item.get_closest_marker, unwanted))}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session")
def embedded_stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("embedded")) as stack:
        stack.serve()
        yield stack


@pytest.fixture(params=ADAPTERS)
def adapter(request):
    return request.param


@pytest.fixture
def stack(adapter, request):
    """A running stack that tests share, once on each adapter. `attemptlog_stack` is the Kafka one alone."""
    return request.getfixturevalue("embedded_stack" if adapter == "embedded" else "attemptlog_stack")


@pytest.fixture
def new_stack(request, tmp_path_factory):
    """Makes stacks for this test alone: initialised, with no service running."""
    with ExitStack() as stacks:

        def make(adapter="kafka", **settings):
            names = ("attemptlog_kafka", "attemptlog_postgres") if adapter == "kafka" else ()
            servers = [request.getfixturevalue(name) for name in names]
            return stacks.enter_context(
                Stack(tmp_path_factory.mktemp(adapter), *servers, **{"partitions": 3} | settings)
            )

        yield make


@pytest.fixture
def task():
    """A task that no other test uses."""
    return Task("etl", f"run-{uuid.uuid4().hex[:12]}", "load")
