"""For Airflow's `[logging] logging_config_class = attemptlog.airflow.logs.LOGGING_CONFIG`."""

from typing import Any

from airflow.config_templates.airflow_local_settings import DEFAULT_LOGGING_CONFIG

LOGGING_CONFIG = DEFAULT_LOGGING_CONFIG
_SECONDS = 10


class AttemptlogTaskLog:
    """Airflow's interface for remote logs. It only reads, because the worker has shipped the log already."""

    processors = ()

    def upload(self, path: object, ti: object = None) -> None:
        pass

    def read(self, relative_path: str, ti: Any) -> tuple[list[str], list[str]]:
        """Where the log is from, and its lines."""
        # Every process of Airflow imports this file, and only the API server gets here.
        from airflow.configuration import conf

        from attemptlog import AttemptlogError, NotFound, SyncClient, Task
        from attemptlog.airflow.log_reading import read_try_log
        from attemptlog.airflow.options import service_settings

        task, their_id = Task(ti.dag_id, ti.run_id, ti.task_id, ti.map_index), getattr(ti, "task_instance_id", None)
        try:
            settings = service_settings(conf)
            with SyncClient(url=settings.url, settings=settings, timeout=_SECONDS) as client:
                lines = read_try_log(client, task, their_id or ti.id, ti.try_number)
        except NotFound:
            return [], []
        except AttemptlogError as error:
            return [f"The log could not be read from attemptlog: {error}"], []
        return [f"attemptlog: {task}"], ["\n".join(lines)] if lines else []


REMOTE_TASK_LOG = AttemptlogTaskLog()
