"""Run inside an Airflow 3 environment, on an empty migrated database: writes rows through Airflow's own models.

This file is also the Dag file. It prints the retry times that Airflow computes, as JSON.
"""

import inspect
import json
from datetime import UTC, datetime, timedelta

from airflow.sdk import DAG, task, task_group

STARTED = datetime(2026, 3, 1, 12, tzinfo=UTC)


def work(item=None):
    pass


with DAG("etl", schedule=None, default_args={"retries": 2}) as dag:
    backoff = {"retry_delay": timedelta(minutes=10), "retry_exponential_backoff": True}
    task(work, task_id="backoff", max_retry_delay=timedelta(hours=5), **backoff)()
    task(work, task_id="mapped", retries=3, **backoff).expand(item=[1, 2])
    for name in ("default_delay", "cleared", "never_started", "running", "rescheduled", "deferred"):
        task(work, task_id=name)()

    @task_group
    def group(item):
        task(work, task_id="inner")(item)

    group.expand(item=[1, 2])

    @task_group
    def again():
        task(work, task_id="step")()

    if hasattr(again, "loop"):
        again.loop(max_iterations=2)


def record(session):
    from airflow.models import TaskInstance, TaskReschedule
    from airflow.models.serialized_dag import SerializedDagModel
    from airflow.models.taskinstance import clear_task_instances
    from airflow.utils.types import DagRunTriggeredByType, DagRunType

    stored = SerializedDagModel.get("etl", session=session).dag
    stored.create_dagrun(
        run_id="r1",
        logical_date=STARTED,
        data_interval=(STARTED, STARTED),
        run_after=STARTED,
        run_type=DagRunType.MANUAL,
        triggered_by=DagRunTriggeredByType.CLI,
        state="running",
        session=session,
    )
    session.commit()

    def live(task_id):
        session.commit()
        session.expire_all()
        rows = session.query(TaskInstance).filter_by(task_id=task_id).all()
        row = max((row for row in rows if getattr(row, "working_set", True)), key=lambda row: row.map_index)
        row.task = stored.get_task(task_id)
        return row

    def start(task_id):
        row = live(task_id)
        row.get_dagrun(session=session).schedule_tis([row], session=session)
        row = live(task_id)
        row.state, row.start_date, row.hostname, row.pid = "running", STARTED, "worker-1", 7
        return live(task_id)

    def fail(task_id):
        row = start(task_id)
        if row.map_index < 0:
            row.handle_failure("boom", session=session)
            return
        # What the Execution API does. Some releases' handle_failure cannot take a stored mapped task.
        row.end_date = STARTED + timedelta(seconds=1)
        (row.prepare_db_for_next_try(session) or row).state = "up_for_retry"

    for task_id in ("backoff", "backoff", "mapped", "default_delay", "running"):
        fail(task_id)
    start("running")
    start("cleared").set_state("success", session=session)
    extra = {"dag": stored} if "dag" in inspect.signature(clear_task_instances).parameters else {}
    clear_task_instances([live("cleared")], session=session, **extra)
    row = start("rescheduled")
    row.state = "up_for_reschedule"
    for hours in (1, 2):
        session.add(TaskReschedule(row.id, STARTED, STARTED, STARTED + timedelta(hours=hours)))
    row = start("deferred")
    row.state, row.next_method, row.next_kwargs = "deferred", "execute_complete", {"page": 3}
    row.trigger_timeout = STARTED + timedelta(days=1)
    return {name: live(name).next_retry_datetime().isoformat() for name in ("backoff", "mapped", "default_delay")}


if __name__ == "__main__":
    from airflow.utils.session import create_session

    with create_session() as opened:
        print(json.dumps(record(opened)))
