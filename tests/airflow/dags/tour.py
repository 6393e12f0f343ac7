"""Dags for the executor's tests."""

import fcntl
import os
import signal
import time
from datetime import timedelta
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, DeadlineAlert, DeadlineReference, SyncCallback, Variable, task

with DAG("tour"):

    @task(priority_weight=7, weight_rule="absolute", queue="special", executor_config={"attemptlog": {"fence": False}})
    def numbers():
        print("a line for the log")
        return list(range(int(Variable.get("count"))))

    @task
    def double(number):
        return 2 * number

    @task.branch
    def choose(doubled):
        return "environment" if sum(doubled) == 2 else "not_taken"

    @task.sensor(mode="reschedule", poke_interval=1)
    def rescheduled(task_reschedule_count=0):
        return task_reschedule_count > 0

    rescheduled()
    choose(double.expand(number=numbers())) >> [
        BashOperator(task_id="environment", bash_command="env > {{ dag_run.conf.folder }}/environment"),
        BashOperator(task_id="not_taken", bash_command="false"),
    ]

with DAG("misconfigured"):
    BashOperator(task_id="t", bash_command="true", executor_config={"attemptlog": {"fense": False}})

with DAG("stubborn"):

    @task
    def hold(ti=None, dag_run=None):
        """The first try leaves a child that ignores SIGTERM, and the second needs the lock that this child holds."""
        folder = Path(dag_run.conf["folder"])
        with (folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if ti.try_number == 1:
                if not os.fork():
                    os.setsid()
                    signal.signal(signal.SIGTERM, signal.SIG_IGN)
                    time.sleep(600)
                    os._exit(0)
                print("the first try is holding")
                time.sleep(600)

    hold()

with DAG(
    "late",
    deadline=DeadlineAlert(
        DeadlineReference.DAGRUN_QUEUED_AT, timedelta(seconds=1), SyncCallback("callbacks.note_lateness")
    ),
):
    BashOperator(task_id="t", bash_command="until [ -e $FOLDER_OF_TEST/late ]; do sleep 1; done")
