"""`attemptlog demo`."""

import os
import re
import subprocess
import sys

import pytest


@pytest.mark.parametrize("flags", [[], pytest.param(["--kafka"], marks=pytest.mark.slow)], ids=["embedded", "kafka"])
def test_it_shows_a_retry_and_a_clear_and_leaves_nothing(tmp_path_factory, flags):
    folder = tmp_path_factory.mktemp("demo")
    elsewhere = {
        "ATTEMPTLOG_DATA": str(folder / "real"),
        "ATTEMPTLOG_PARTITIONS": "nonsense",
        "ATTEMPTLOG_LOGS_URL": str(folder),
    }
    argv = [sys.executable, "-m", "attemptlog", "demo", *flags]
    done = subprocess.run(argv, cwd=folder, env=os.environ | elsewhere, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr
    story = [
        "try 1: connection reset",
        "is up_for_retry",
        "is restarting",
        "try 1: got SIGTERM",
        "try 1: clean-up finished",
        "archived on supervisor_ack",
        "try 2: took the exclusive lock",
        r"task_instance\).*flaky +2 +success.*slow_cleanup +2 +success",
        r"task_instance_history.*flaky +1 +failed.*retry.*slow_cleanup +1 +failed.*clear",
    ]
    assert re.search(".*".join(story), done.stdout, re.DOTALL), done.stdout
    assert list(folder.iterdir()) == []
