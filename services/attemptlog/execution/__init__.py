"""Airflow's Execution API, under /execution/."""

from starlette.types import ASGIApp

from attemptlog.api.context import ApiContext
from attemptlog.execution.front import ExecutionApi


def with_execution_api(app: ASGIApp, context: ApiContext) -> ASGIApp:
    return ExecutionApi(app, context)
