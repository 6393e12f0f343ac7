"""A Dag in a subfolder, whose tasks wait to be stopped or to be let go."""

import os
import time
from pathlib import Path

from airflow.sdk import DAG, BaseOperator
from from_root import GREETING


class Waiting(BaseOperator):
    template_fields = ("day",)
    day = "{{ ds }}"
    told_to_stop = False

    def execute(self, context):
        mark = Path(os.environ["PROBE_FOLDER"]) / self.task_id
        mark.write_text(f"{os.getpid()} {self.day} {GREETING}")
        deadline = time.monotonic() + 300
        while mark.exists() and not self.told_to_stop and time.monotonic() < deadline:
            time.sleep(0.05)

    def on_kill(self):
        self.told_to_stop = True


with DAG("nested", schedule=None):
    for name in ("survivor", "stopped", "fenced"):
        Waiting(task_id=name)
