"""Stopping a service that is slow to stop."""

import signal
import subprocess
import sys

import psutil
import pytest

STUBBORN = """
import asyncio
from attemptlog.base.loop import run_until_signalled

async def main():
    try:
        print("running", flush=True)
        await asyncio.Future()
    finally:
        print("stopping", flush=True)
        await asyncio.Future()

run_until_signalled(main())
"""
AS_FIRST_PROCESS = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]


@pytest.mark.parametrize("first_process", [False, True])
def test_a_second_signal_ends_the_process(first_process):
    if first_process and subprocess.run([*AS_FIRST_PROCESS, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make a PID namespace")
    argv = [*(AS_FIRST_PROCESS if first_process else ()), sys.executable, "-c", STUBBORN]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as child:
        try:
            for state in ("running", "stopping"):
                assert child.stdout.readline().strip() == state
                process = psutil.Process(child.pid)
                (process.children()[0] if first_process else process).terminate()
            assert child.wait(60) == (128 + signal.SIGTERM if first_process else -signal.SIGTERM)
        finally:
            child.kill()
