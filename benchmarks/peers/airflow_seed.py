"""Runs in Airflow's environment: `airflow_seed.py RUNS` makes that many runs of the benchmark's Dag."""

import sys
from datetime import UTC, datetime, timedelta

from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunTriggeredByType, DagRunType


def create_runs(count: int) -> None:
    now = datetime.now(UTC)
    with create_session() as session:
        dag = SerializedDagModel.get_dag("warehouse_load", session=session)
        for number in range(count):
            date = now - timedelta(hours=number)
            dag.create_dagrun(
                run_id=f"manual__{date.isoformat()}",
                logical_date=date,
                data_interval=(date, date),
                run_after=date,
                start_date=now,
                run_type=DagRunType.MANUAL,
                triggered_by=DagRunTriggeredByType.TEST,
                state=DagRunState.RUNNING,
                session=session,
            )


if __name__ == "__main__":
    create_runs(int(sys.argv[1]))
