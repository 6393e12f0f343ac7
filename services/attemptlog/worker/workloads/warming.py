"""What Airflow would otherwise do again for each task, done once before the forks. It runs in Airflow's Python.

Nothing here may start a thread, open a connection or load a Dag, since every task would inherit it.
"""

import contextlib
import importlib
from typing import Any

# What nearly every task imports.
_MODULES = (
    "airflow.executors.base_executor",
    "airflow.dag_processing.dagbag",
    "airflow.dag_processing.bundles.local",
    "airflow.sdk.execution_time.supervisor",
    "airflow.sdk.execution_time.task_runner",
    "airflow.sdk.definitions.asset.metadata",
    "airflow.sdk.definitions.connection",
    "airflow.sdk.definitions.decorators",
    "airflow.sdk._shared.logging.factory",
    "airflow.sdk._shared.logging.remote",
    "airflow.providers.standard.decorators.python",
    "airflow.providers.standard.operators.bash",
    "airflow.version",
    "encodings.idna",
    "jinja2.ext",
    "setproctitle",
)
_EXIT_SECONDS = 0.01


def warm_up() -> None:
    """A step that fails is left to each task, whose log then says why."""
    for name in _MODULES:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    for step in (_load_certificates, _notice_exits_promptly):
        with contextlib.suppress(Exception):
            step()


def _load_certificates() -> None:
    """Airflow's client keeps them for the life of the process. Making one sends nothing."""
    from airflow.sdk.api.client import Client

    Client(base_url="http://localhost", token="").close()


def _notice_exits_promptly() -> None:
    """On a busy machine Airflow's supervisor often sees a task's sockets close just before it can reap the task.

    It then waits on no socket at all until its next heartbeat, 5 s by default, and the hold would last as long.
    """
    from airflow.sdk.execution_time.supervisor import WatchedSubprocess

    service = WatchedSubprocess._service_subprocess

    def service_promptly(self: Any, max_wait_time: float, *args: Any, **kwargs: Any) -> Any:
        return service(self, max_wait_time if self.selector.get_map() else _EXIT_SECONDS, *args, **kwargs)

    WatchedSubprocess._service_subprocess = service_promptly
