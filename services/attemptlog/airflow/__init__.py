"""The executor for Apache Airflow. docs/airflow.md is its guide."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from attemptlog.airflow.executor import AttemptlogExecutor

__all__ = ["AttemptlogExecutor"]


def __getattr__(name: str) -> Any:
    """Airflow imports `logs` while it is itself still being imported, which is too early for the executor."""
    if name not in __all__:
        raise AttributeError(f"module 'attemptlog.airflow' has no attribute {name!r}")
    from importlib.metadata import PackageNotFoundError, version

    from attemptlog.base.errors import BadInput
    from attemptlog.client.dispatches import objection_to_airflow

    try:
        problem = objection_to_airflow(version("apache-airflow-core"))
    except PackageNotFoundError:
        problem = "it needs Airflow 3, which is not installed here"
    if problem:
        # Not an ImportError, which Airflow would replace with a message of its own.
        raise BadInput(f"AttemptlogExecutor: {problem}")
    from attemptlog.airflow.executor import AttemptlogExecutor

    return AttemptlogExecutor
