import pytest

from tests.tools.audit.streams import Stream


@pytest.fixture
def new_stream(new_stack):
    def make(adapter="embedded"):
        stack = new_stack(adapter, partitions=2)
        # No API runs here to delete logs, so the trim has to find their folder itself.
        (stack.settings.data / "logs").mkdir(parents=True, exist_ok=True)
        return Stream(stack)

    return make
