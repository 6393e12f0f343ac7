"""One task for each path through the lifecycle. It uses only what SDK 1.0.0 to 1.4 all have."""

import fcntl
import os
import signal
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
from airflow.sdk import DAG, BaseOperator, Variable
from airflow.sdk.bases.sensor import BaseSensorOperator

try:
    from airflow.sdk.exceptions import AirflowSkipException
except ImportError:
    from airflow.exceptions import AirflowSkipException

CARRIED = {"nested": {"list": [1, {"a": 2}]}, "pair": (1, 2), "wait": timedelta(seconds=3)}
CARRIED["when"] = datetime(2026, 1, 2, tzinfo=UTC)


def marks(context):
    return Path(os.environ["PROBE_FOLDER"]) / f"{context['run_id']}.{context['ti'].task_id}"


def mark(context, word):
    with marks(context).open("a") as file:
        print(word, file=file)


class Exchange(BaseOperator):
    template_fields = ("text",)
    text = "run {{ run_id }}"

    def execute(self, context):
        ti = context["ti"]
        print("hello from", self.text)
        ti.xcom_push("with/slash", ["not", "for", "the-log"])
        return {
            "upstream": ti.xcom_pull(task_ids="upstream"),
            "own": ti.xcom_pull(task_ids="exchange", key="with/slash", map_indexes=-1),
            "absent": ti.xcom_pull(task_ids="upstream", key="absent"),
            "variable": Variable.get("absent", default="fallback"),
            "sees_token": "ATTEMPTLOG_ATTEMPT_TOKEN" in os.environ,
        }


class Flaky(BaseOperator):
    def execute(self, context):
        if context["ti"].try_number == 1:
            context["ti"].xcom_push("from_first_try", True)
            raise RuntimeError("the first try fails")
        return context["ti"].try_number


class Skip(BaseOperator):
    def execute(self, context):
        raise AirflowSkipException("nothing to do")


class ReadySecondTime(BaseSensorOperator):
    def poke(self, context):
        mark(context, "poke")
        return marks(context).read_text().split() == ["poke", "poke"]


class Defer(BaseOperator):
    def execute(self, context):
        trigger = TimeDeltaTrigger(timedelta(seconds=1))
        self.defer(trigger=trigger, method_name="resume", kwargs={"carried": CARRIED}, timeout=timedelta(hours=1))

    def resume(self, context, carried, event):
        return {"carried_intact": carried == CARRIED, "event": event}


class Linger(BaseOperator):
    """The first try outlives SIGTERM for a while. The lock is the witness that the second never runs beside it."""

    def execute(self, context):
        number = context["ti"].try_number
        with marks(context).open("a") as witness:
            fcntl.flock(witness, fcntl.LOCK_EX | fcntl.LOCK_NB)
            told = []
            signal.signal(signal.SIGTERM, lambda *_: told.append(True))
            mark(context, f"began-{number}")
            if number == 1:
                deadline = time.monotonic() + 200
                while not told and time.monotonic() < deadline:
                    time.sleep(0.02)
                time.sleep(1)
                mark(context, "cleaned-up")
                os._exit(143)


with DAG("probe", schedule=None):
    Exchange(task_id="exchange")
    Flaky(task_id="flaky")
    Skip(task_id="skip")
    ReadySecondTime(task_id="sensor", mode="reschedule", poke_interval=0.1, timeout=3600)
    Defer(task_id="defer")
    Linger(task_id="linger")
