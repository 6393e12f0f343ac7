"""The script that starts Airflow's supervisor, as far as that needs no SDK. tests/worker/sdk has the rest."""

import json
import os
import subprocess
import sys

import pytest

from attemptlog.worker import airflow_entry


def launch(dag_file, tmp_path):
    access = {"ATTEMPTLOG_ATTEMPT_TOKEN": "secret", "ATTEMPTLOG_EXECUTION_URL": "http://127.0.0.1:1/execution/"}
    (tmp_path / "tmp").mkdir()
    environment = os.environ | access | {"PYTHONPATH": str(tmp_path), "TMPDIR": str(tmp_path / "tmp")}
    argv = [sys.executable, airflow_entry.__file__, dag_file]
    return subprocess.run(argv, env=environment, capture_output=True, text=True, timeout=120)


def test_a_missing_dag_file_is_named_and_counts_as_never_started(tmp_path):
    done = launch(tmp_path / "absent.py", tmp_path)

    assert (done.returncode, "absent.py does not exist" in done.stderr) == (75, True)


def test_airflow_is_imported_without_our_folder_or_the_token_and_its_failure_counts_as_never_started(tmp_path):
    (tmp_path / "supervisor.py").write_text("print('the environment has its own supervisor')")
    (tmp_path / "airflow.py").write_text(
        "import os, supervisor\nraise ImportError(f'token: {os.environ.get(\"ATTEMPTLOG_ATTEMPT_TOKEN\")}')"
    )

    done = launch(__file__, tmp_path)

    assert (done.returncode, done.stdout) == (75, "the environment has its own supervisor\n")
    assert "ImportError: token: None" in done.stderr
    assert list((tmp_path / "tmp").iterdir()) == []


def test_a_log_record_becomes_text():
    error = {"exc_type": "KeyError", "exc_value": "'a'", "frames": [{"filename": "d.py", "lineno": 3, "name": "f"}]}
    record = {"timestamp": "T", "level": "error", "event": "Failed", "logger": "task", "rows": 2}

    assert airflow_entry.readable(json.dumps(record | {"error_detail": [error]})).splitlines() == [
        "T ERROR Failed rows=2",
        "Traceback (most recent call last):",
        '  File "d.py", line 3, in f',
        "KeyError: 'a'",
    ]


@pytest.mark.parametrize("line", ["plain text", "[1]", '{"event": "no level"}'])
def test_any_other_line_is_kept(line):
    assert airflow_entry.readable(line) == line
