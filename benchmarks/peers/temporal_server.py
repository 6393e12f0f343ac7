"""Temporal's development server on a SQLite file. It is not how Temporal runs in production."""

import subprocess
from pathlib import Path

from attemptlog.launcher import Child, free_port
from benchmarks.failure import BenchmarkFailed
from benchmarks.peers.environments import NotInstalled, clean_environment, conda_programs, python_with
from benchmarks.stack import Servers
from benchmarks.usage import progress

VERSION = "1.31"
# The release of the command line that holds that server.
_CLI_VERSION = "1.7.0"
_CLIENT_VERSION = "1.38.0"


def measure(servers: Servers, seconds: float) -> float | None:
    """Requests a second, at its best. None if Temporal cannot be installed."""
    try:
        temporal = conda_programs(f"temporal-{_CLI_VERSION}", f"temporalio-cli =={_CLI_VERSION}") / "temporal"
        python = python_with(f"temporal-client-{_CLIENT_VERSION}", [f"temporalio=={_CLIENT_VERSION}"])
    except NotInstalled as error:
        progress(f"Leaving Temporal out: {error}")
        return None
    port, env = free_port(), clean_environment()
    options = [
        *("--headless", "--disable-config-file", "--ip=127.0.0.1", f"--port={port}"),
        f"--db-filename={servers.folder / f'temporal-{port}.db'}",
        "--dynamic-config-value=frontend.enableServerVersionCheck=false",
    ]
    with Child([temporal, "server", "start-dev", *options], log=servers.folder / "temporal.log", env=env) as server:
        server.wait_until(lambda: f":{port}" in server.log_tail())
        argv = [str(python), str(Path(__file__).with_name("temporal_load.py")), f"127.0.0.1:{port}", str(seconds)]
        ran = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=300 + 20 * seconds)
    if ran.returncode:
        raise BenchmarkFailed(f"the load on Temporal failed: {ran.stderr[-2000:]}")
    progress(f"Temporal: {float(ran.stdout):,.0f}/s")
    return float(ran.stdout)
