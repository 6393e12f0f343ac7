"""Runs one attempt under Airflow's own supervisor: `PYTHON airflow_entry.py DAG_FILE`.

PYTHON is an environment with a Task SDK and without attemptlog, so this file imports nothing of ours and keeps to
Python 3.9. The attempt is named by ATTEMPTLOG_* variables, and the task's log goes to standard output.
Exit status: 0 if the supervisor returned 0, 75 if this workload never got the start, 76 if it was fenced, 77 if a
signal stopped it, otherwise 1.
"""

from __future__ import annotations

import sys

# Python puts a script's folder first on the path, where our modules would hide others of the same name.
if __name__ == "__main__" and not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
    del sys.path[0]

import configparser
import gc
import importlib.util
import json
import logging
import os
import shutil
import signal
import tempfile
import threading
import time
import traceback
import uuid
from pathlib import Path
from typing import Any

NEVER_STARTED, FENCED, STOPPED = 75, 76, 77
_BUNDLE = "attemptlog"
_POLL_SECONDS = 0.1
_UNSHOWN_FIELDS = frozenset({"timestamp", "level", "event", "error_detail", "logger", "chan", "filename", "lineno"})
_IDENTITY_FIELDS = frozenset({"ti_id", "dag_id", "run_id", "task_id", "map_index", "try_number"})


class Workload:
    def __init__(self, dag_file: Path, folder: Path) -> None:
        self.dag_file = dag_file
        self.folder = folder
        self.log = folder / "task.log"
        self.dags = _dags_folder(dag_file)
        lease = float(os.environ.pop("ATTEMPTLOG_LEASE_SECONDS", "inf"))
        self.requests = _sibling("airflow_requests").Requests(lease, self._fence)
        # Taken out of the environment, which the task inherits.
        self._token = os.environ.pop("ATTEMPTLOG_ATTEMPT_TOKEN")
        self._server = os.environ["ATTEMPTLOG_EXECUTION_URL"]

    def supervise(self) -> int:
        self._configure()
        # Collecting during these imports, and again at exit, would take a third of a short task's time.
        gc.disable()
        # Old SDKs rely on this import to load their settings.
        import airflow  # noqa: F401
        from airflow.sdk.api.client import Client
        from airflow.sdk.api.datamodels import _generated as models
        from airflow.sdk.execution_time import supervisor

        gc.freeze()
        gc.enable()
        _quieten_supervisor()
        self.requests.take_over(Client)
        supervise = getattr(supervisor, "supervise_task", None) or supervisor.supervise
        code = supervise(
            ti=_task_instance(models.TaskInstance),
            bundle_info=models.BundleInfo(name=_BUNDLE, version=None),
            dag_rel_path=str(self.dag_file.relative_to(self.dags)),
            token=self._token,
            server=self._server,
            log_path=self.log.name,
        )
        return int(code)

    def _configure(self) -> None:
        """Airflow reads its settings when it is imported."""
        dags = str(self.dags)
        sys.path += [dags, str(self.dag_file.parent)]
        classpath = "airflow.dag_processing.bundles.local.LocalDagBundle"
        bundles = [{"name": _BUNDLE, "classpath": classpath, "kwargs": {"path": dags}}]
        os.environ.setdefault("AIRFLOW_HOME", str(self.folder))
        # Airflow's default asks DNS at every heartbeat, and a changed answer would make this another owner.
        os.environ.setdefault("AIRFLOW__CORE__HOSTNAME_CALLABLE", "socket.gethostname")
        os.environ.update(
            AIRFLOW__CORE__DAGS_FOLDER=dags,
            AIRFLOW__CORE__LOAD_EXAMPLES="False",
            AIRFLOW__CORE__EXECUTION_API_SERVER_URL=self._server,
            AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST=json.dumps(bundles),
            AIRFLOW__LOGGING__BASE_LOG_FOLDER=str(self.folder),
            # `Requests` sends them again, for as long as the lease lasts.
            AIRFLOW__WORKERS__EXECUTION_API_RETRIES="1",
        )

    def _fence(self) -> None:
        """The worker stops what is left of the tree as soon as this process has gone."""
        _write("[attemptlog: fenced: no heartbeat was acknowledged in time, so the task is being stopped]\n")
        shutil.rmtree(self.folder, ignore_errors=True)
        os._exit(FENCED)


def _dags_folder(dag_file: Path) -> Path:
    """The worker's own Dag folder if the file lies in it, so that a Dag in a subfolder can import from its root."""
    home = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser()
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    settings.read(os.environ.get("AIRFLOW_CONFIG", home / "airflow.cfg"), encoding="utf-8")
    named = os.environ.get("AIRFLOW__CORE__DAGS_FOLDER") or settings.get("core", "dags_folder", fallback=None)
    folder = Path(named or home / "dags").expanduser().absolute()
    return next((it for it in (folder, folder.resolve()) if it in dag_file.parents), dag_file.parent)


def _sibling(name: str) -> Any:
    spec: Any = importlib.util.spec_from_file_location(f"attemptlog_{name}", Path(__file__).with_name(f"{name}.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _quieten_supervisor() -> None:
    """Left alone, SDK 1.0 prints every request and every message from its task, values and secrets included."""
    import structlog

    logging.getLogger("httpx").setLevel(logging.WARNING)
    if not structlog.is_configured():
        structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.INFO))


def _task_instance(model: Any) -> object:
    names = ("dag_id", "run_id", "task_id", "map_index", "try_number")
    fields: dict[str, object] = {name: os.environ[f"ATTEMPTLOG_{name.upper()}"] for name in names}
    if "dag_version_id" in model.model_fields:
        fields["dag_version_id"] = uuid.uuid5(uuid.NAMESPACE_URL, os.environ["ATTEMPTLOG_DAG_ID"])
    return model(id=os.environ["ATTEMPTLOG_ATTEMPT_ID"], **fields)


class LogCopier(threading.Thread):
    """Copies the log to standard output as it grows. Its I/O is unbuffered, so the supervisor forks no held lock."""

    def __init__(self, log: Path) -> None:
        super().__init__(daemon=True)
        log.touch()
        self._log = log
        self._partial = b""
        self._finishing = False

    def run(self) -> None:
        with self._log.open("rb", buffering=0) as log:
            while not self._finishing:
                time.sleep(_POLL_SECONDS)
                self._copy(log.readall())
            self._copy(log.readall() + b"\n")

    def finish(self) -> None:
        self._finishing = True
        self.join()

    def _copy(self, more: bytes) -> None:
        *lines, self._partial = (self._partial + more).split(b"\n")
        _write("".join(readable(line.decode(errors="replace")) + "\n" for line in lines if line))


def _write(text: str) -> None:
    data = text.encode(errors="replace")
    while data:
        data = data[os.write(1, data) :]


def readable(line: str) -> str:
    """One of the SDK's JSON log records as text. Anything else stays as it is."""
    try:
        record = json.loads(line)
        words = [record["timestamp"], record["level"].upper(), str(record["event"])]
        words += [f"{name}={record[name]}" for name in record if name not in _UNSHOWN_FIELDS | _IDENTITY_FIELDS]
        errors = [text for error in reversed(record.get("error_detail") or []) for text in _traceback(error)]
        return "\n".join([" ".join(words), *errors])
    except (ValueError, LookupError, TypeError, AttributeError):
        return line


def _traceback(error: dict[str, Any]) -> list[str]:
    frames = [f'  File "{frame["filename"]}", line {frame["lineno"]}, in {frame["name"]}' for frame in error["frames"]]
    return ["Traceback (most recent call last):", *frames, f"{error['exc_type']}: {error['exc_value']}"]


def run(workload: Workload) -> int:
    copier = LogCopier(workload.log)
    copier.start()
    try:
        failed = workload.supervise() != 0
    except (Exception, KeyboardInterrupt):
        traceback.print_exc()
        failed = True
    finally:
        copier.finish()
    if workload.requests.withheld_report:
        return STOPPED
    return int(failed) if workload.requests.started else NEVER_STARTED


def _unwind_on_sigterm() -> None:
    """So that the log is complete and the folder is removed. The forked task gets the default action."""

    def unwind(number: int, frame: object) -> None:
        raise KeyboardInterrupt("SIGTERM")

    def restore_default() -> None:
        if signal.getsignal(signal.SIGTERM) is unwind:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    signal.signal(signal.SIGTERM, unwind)
    os.register_at_fork(after_in_child=restore_default)


def main() -> int:
    dag_file = Path(sys.argv[1]).absolute()
    if not dag_file.is_file():
        print(f"The Dag file {dag_file} does not exist on this worker.", file=sys.stderr)
        return NEVER_STARTED
    _unwind_on_sigterm()
    folder, supervisor = Path(tempfile.mkdtemp(prefix="attemptlog-airflow-")), os.getpid()
    try:
        return run(Workload(dag_file, folder))
    finally:
        if os.getpid() == supervisor:
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main())
