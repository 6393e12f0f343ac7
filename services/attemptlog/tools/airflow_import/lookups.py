"""What Airflow's other tables say of a task."""

from datetime import datetime
from typing import Any

from attemptlog.tools.airflow_import.findings import Findings, NotImportable
from attemptlog.tools.airflow_import.rows import AttemptRow, Context, SourceTask
from attemptlog.tools.airflow_import.workspace import Workspace
from attemptlog_events.task import Task


def check_regions(workspace: Workspace, source: SourceTask) -> None:
    """`region_index` is a map index only in the task's own, outermost region. Elsewhere a loop is involved."""
    for region_id in sorted({row.region_id for row in source.rows if row.region_id and row.region_id.int}):
        region = workspace.recall("dynamic_region", (region_id,))
        if region is None:
            raise NotImportable("region_unknown", f"the region {region_id} is unknown; export dynamic_region too")
        if region["nested"] or region["node"] != source.task.task_id:
            raise NotImportable("loop_iteration", "it runs in a loop")


def context_of(workspace: Workspace, task: Task, live: AttemptRow, findings: Findings) -> Context:
    policy = _policy(workspace, task, live, findings)
    if (run := workspace.recall("dag_run", (task.dag_id, task.run_id))) is None:
        findings.add("run_unknown", "its run is not in dag_run; the jitter of a backoff may differ from Airflow's")
    else:
        policy["logical_date"] = _time(run[0])
    rescheduled = workspace.recall("task_reschedule", (live.id,)) if live.state == "up_for_reschedule" else None
    classpath = None if live.trigger_id is None else workspace.recall("trigger", (live.trigger_id,))
    return Context(policy, _time(rescheduled), classpath)


def _policy(workspace: Workspace, task: Task, live: AttemptRow, findings: Findings) -> dict[str, Any]:
    if (own := workspace.recall("policy", (task.dag_id, task.task_id, str(live.dag_version_id)))) is not None:
        return dict(own)
    if (newest := workspace.recall("newest policy", (task.dag_id, task.task_id))) is not None:
        findings.add("policy_of_other_version", f"its own Dag version lacks the task; took the policy of {newest[0]}")
        return dict(newest[1])
    findings.add("policy_unknown", "the task is not in serialized_dag; max_tries stays, and a clear adds no retries")
    return {}


def _time(text: str | None) -> datetime | None:
    return None if text is None else datetime.fromisoformat(text)
