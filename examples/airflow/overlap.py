"""Shows whether two attempts of one task can run at once in your Airflow. Put it in the Dags folder and trigger it.

The first try starts a job in the background and then fails, as one does that loses its connection to a tool that it
has launched. The job holds a file lock for two minutes. The second try fails with OVERLAP if that lock is still held.

Both tries must run on the same machine. Other executors leave the job running, so the run fails. With
AttemptlogExecutor it succeeds, because the second try waits until the first one's processes have gone.
"""

import fcntl
import subprocess
import tempfile
from datetime import timedelta
from pathlib import Path

from airflow.sdk import dag, task


@dag
def attemptlog_overlap():
    @task(retries=1, retry_delay=timedelta(seconds=1))
    def write_exclusively(ti=None):
        path = Path(tempfile.gettempdir(), f"attemptlog-overlap-{ti.run_id.replace('/', '-')}")
        is_first = ti.try_number == 1
        if not is_first and not path.exists():
            raise RuntimeError("This shows nothing: the first try ran on another machine.")
        with path.open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise RuntimeError(f"OVERLAP: try {ti.try_number} runs, and so does the job of try 1.") from None
            if is_first:
                subprocess.Popen(
                    ["sleep", "120"],
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
                raise RuntimeError("The first try fails on purpose, and leaves its job running.")
        path.unlink()
        print(f"No overlap: nothing was left of try 1 when try {ti.try_number} began.")

    write_exclusively()


attemptlog_overlap()
