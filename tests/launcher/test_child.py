import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from attemptlog.launcher import Child, LaunchError

IGNORES_SIGTERM = ["sh", "-c", "trap '' TERM; sleep 600 & echo ready; wait"]


def all_end_soon(processes: list[psutil.Process]) -> bool:
    def has_ended(process: psutil.Process) -> bool:
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    deadline = time.monotonic() + 10
    while not all(map(has_ended, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return all(map(has_ended, processes))


def test_reports_the_real_pid_output_and_exit_code(tmp_path: Path) -> None:
    child = Child(["/bin/sh", "-c", "echo $$ $WORD; exit 7"], log=tmp_path / "log", env={"WORD": "hello"})
    assert child.wait() == 7
    assert child.log_tail() == f"{child.pid} hello"


def test_stop_and_kill_report_their_signal(tmp_path: Path) -> None:
    assert Child(["sleep", "600"], log=tmp_path / "log").stop() == -signal.SIGTERM
    assert Child(["sleep", "600"], log=tmp_path / "log").kill() == -signal.SIGKILL


def test_stop_kills_a_program_that_ignores_it_and_what_it_started(tmp_path: Path) -> None:
    child = Child(IGNORES_SIGTERM, log=tmp_path / "log", grace=0.1)
    child.wait_until(lambda: "ready" in child.log_tail())
    (grandchild,) = psutil.Process(child.pid).children()
    assert child.stop() == -signal.SIGKILL
    assert all_end_soon([grandchild])


def test_outlives_the_thread_that_started_it(tmp_path: Path) -> None:
    with ThreadPoolExecutor(1) as pool:
        child = pool.submit(Child, ["sleep", "600"], log=tmp_path / "log").result()
    with child, pytest.raises(subprocess.TimeoutExpired):
        child.wait(0.3)


def test_dies_after_kill_9_of_its_parent(tmp_path: Path) -> None:
    script = (
        "import pathlib, sys, time; from attemptlog.launcher import Child;"
        f"Child({IGNORES_SIGTERM}, log=pathlib.Path(sys.argv[1]), grace=0.1); time.sleep(600)"
    )
    with Child([sys.executable, "-c", script, tmp_path / "log"], log=tmp_path / "log") as parent:
        parent.wait_until(lambda: "ready" in parent.log_tail())
        descendants = psutil.Process(parent.pid).children(recursive=True)
        assert len(descendants) == 3, "the tether, the shell and its sleep"
        os.kill(parent.pid, signal.SIGKILL)
        assert all_end_soon(descendants)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can tie a program to its tether")
def test_dies_after_kill_9_of_its_tether(tmp_path: Path) -> None:
    with Child(["sleep", "600"], log=tmp_path / "log") as child:
        program = psutil.Process(child.pid)
        os.kill(program.ppid(), signal.SIGKILL)
        assert all_end_soon([program])
        assert child.wait() == -signal.SIGKILL


def test_a_missing_program_is_named(tmp_path: Path) -> None:
    with pytest.raises(LaunchError, match="Cannot run no-such-program: No such file"):
        Child(["no-such-program"], log=tmp_path / "log")


def test_a_failed_start_shows_only_this_run_of_the_log(tmp_path: Path) -> None:
    (tmp_path / "log").write_text("an earlier run\n")
    child = Child(["sh", "-c", "echo the cause >&2; exit 3"], log=tmp_path / "log", name="The server")
    with pytest.raises(LaunchError, match=r"The server exited with code 3 .*log:\nthe cause$"):
        child.wait_until(lambda: False)
