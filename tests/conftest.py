"""Fixtures that the whole suite shares. The servers come from the `attemptlog.testing` plugin."""

import uuid
from contextlib import ExitStack

import pytest

from attemptlog import Task
from attemptlog.testing import Stack

ADAPTERS = ["embedded", "kafka"]


def pytest_addoption(parser):
    parser.addoption("--sdk", action="store_true", help="also install and run real Airflow Task SDK workers")


def pytest_configure(config):
    config.addinivalue_line("markers", "sdk: runs real Airflow Task SDK workers; selected by --sdk")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--sdk"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("sdk")])
        items[:] = [item for item in items if not item.get_closest_marker("sdk")]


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
