import pytest

from tests.tools.audit.streams import Stream


@pytest.fixture
def new_stream(new_stack):
    def make(adapter="embedded"):
        return Stream(new_stack(adapter, partitions=2))

    return make
