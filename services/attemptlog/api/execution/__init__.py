"""Airflow's Execution API, under /execution/."""

from starlette.types import ASGIApp

from attemptlog.api.execution.front import ExecutionApi
from attemptlog.api.shared.context import ApiContext


def with_execution_api(app: ASGIApp, context: ApiContext) -> ASGIApp:
    return ExecutionApi(app, context)
