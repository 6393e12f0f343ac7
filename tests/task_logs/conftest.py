import uuid

import pytest

from attemptlog.task_logs.store import LogStore


@pytest.fixture(params=["folder", "object store"])
def url(request, tmp_path):
    return str(tmp_path) if request.param == "folder" else f"memory://{uuid.uuid4().hex}"


@pytest.fixture
def store(url):
    return LogStore(url, cap=4 * 1024 * 1024, leave_free=0)
