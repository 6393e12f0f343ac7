import pytest

from tests.tools.audit.streams import Stream


@pytest.fixture
def new_stream(new_stack):
    return lambda adapter="embedded": Stream(new_stack(adapter, partitions=2))
