import pytest

from attemptlog.testing.in_process import serving_in_process


@pytest.fixture
def unserved(new_stack, adapter):
    return new_stack(adapter, partitions=2, decision_timeout=60)


@pytest.fixture
def served(unserved):
    """A stack that no other test adds to."""
    with serving_in_process(unserved.settings):
        yield unserved
