"""A worker with nowhere to put a result."""

import tempfile

from attemptlog import Client
from attemptlog.client.runs import Run
from attemptlog.worker.claims import Executor
from attemptlog.worker.foreground import Foreground
from attemptlog.worker.host import Host


async def test_a_task_runs_where_no_temporary_folder_can_be_made(attemptlog_embedded, task, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    said = []
    async with Client.through_api(attemptlog_embedded.settings) as client:
        host = Host(Executor(client), client.api, said.append, grace=1, heartbeat_interval=5)
        row = await Foreground(host, task, {}, Run(argv=("true",))).run()
    assert row.state == "success", row.error
    assert "no ATTEMPTLOG_RESULT_FILE" in said[-1]
