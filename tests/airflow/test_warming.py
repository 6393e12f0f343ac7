"""What the fork server does before it forks leans on Airflow's insides, so it is tried on each real Airflow."""

import os
import subprocess

import pytest

from attemptlog.worker.workloads import warming
from tests.support.sdk import sdk_python

pytestmark = [pytest.mark.sdk, pytest.mark.timeout(1800)]

CHECK = """
import os, runpy, ssl, sys, threading, time, uuid

warming = runpy.run_path(sys.argv[1])
warming["warm_up"]()
assert threading.active_count() == 1, threading.enumerate()
assert not (missing := [it for it in warming["_MODULES"] if it not in sys.modules]), missing

from airflow.sdk.api.client import Client
from airflow.sdk.execution_time.supervisor import WatchedSubprocess

ssl.create_default_context = None
Client(base_url="http://127.0.0.1", token="another")

def exit_after_the_sockets_have_closed():
    os.closerange(0, 1024)
    time.sleep(0.5)
    os._exit(0)

process = WatchedSubprocess.start(id=uuid.uuid4(), target=exit_after_the_sockets_have_closed)
while process._service_subprocess(max_wait_time=86400) is None:
    pass
"""


@pytest.mark.parametrize("sdk", ["1.3.2", "1.4.0"])
def test_forks_inherit_modules_and_certificates_but_no_thread_and_notice_an_exit_at_once(sdk, tmp_path):
    argv, env = [sdk_python(sdk), "-c", CHECK, warming.__file__], os.environ | {"AIRFLOW_HOME": str(tmp_path)}
    done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
