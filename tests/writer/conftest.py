import itertools

import pytest

from attemptlog.log import open_log
from attemptlog.state.sequencer import CURRENT_RULES
from attemptlog.state.store import DiskStore
from attemptlog.writer.partition import PartitionWriter


@pytest.fixture
async def log(new_stack, adapter):
    async with open_log(new_stack(adapter, partitions=1).settings) as log:
        yield log


@pytest.fixture
def start_writer(log, tmp_path):
    names = itertools.count()

    async def start(disk=None, rules=CURRENT_RULES):
        writer = PartitionWriter(log, 0, DiskStore(tmp_path / f"{disk or next(names)}.db"), rules)
        await writer.recover()
        return writer

    return start
