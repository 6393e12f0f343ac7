"""What a task's `run` asks a worker to execute."""

import json
import re
import shlex
from typing import Annotated

import msgspec

from attemptlog.base.errors import BadInput

_Word = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")]
_ExitCode = Annotated[int, msgspec.Meta(ge=1, le=255)]
_WorkloadId = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]{1,200}\Z")]
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class AirflowTask(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    python: _Word
    dag_file: _Word


class Run(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    argv: tuple[_Word, ...] = ()
    airflow: AirflowTask | None = None
    fence: bool = True
    cwd: _Word | None = None
    env: dict[str, _Word] = {}
    final_exit_codes: tuple[_ExitCode, ...] = ()
    # What Airflow's executor has put in the mailbox.
    workload: _WorkloadId | None = None


def parse_run(given: object) -> Run:
    """Raises BadInput for one that no worker of this release would execute."""
    try:
        run = msgspec.convert(given, Run)
    except msgspec.ValidationError as error:
        raise BadInput(f"run: {error}") from None
    if problem := _problem_in(run):
        raise BadInput(f"run: {problem}")
    return run


def read_run(given: object) -> Run | None:
    """None for one that this release does not understand, which is left to other executors."""
    try:
        return parse_run(given)
    except BadInput:
        return None


def spelled_out(given: object) -> str:
    """As one would type it, or as JSON if it is not a command."""
    if (run := read_run(given)) is None or not run.argv:
        return json.dumps(given, ensure_ascii=False)
    words = [*(f"{name}={shlex.quote(value)}" for name, value in run.env.items()), shlex.join(run.argv)]
    return " ".join(words if run.cwd is None else ["cd", shlex.quote(run.cwd), "&&", *words])


def names_python(program: str) -> bool:
    return program.rpartition("/")[2].startswith(("python", "pypy"))


def _problem_in(run: Run) -> str | None:
    if run.workload is not None:
        return None if run == Run(workload=run.workload, fence=run.fence) else "a `workload` takes only `fence`"
    if bool(run.argv) == (run.airflow is not None):
        return "it needs either a command in `argv`, or `airflow`"
    if run.airflow is not None and run.final_exit_codes:
        return "an Airflow task has no exit status of its own, so it takes no `final_exit_codes`"
    if run.cwd is not None and (not run.cwd.startswith("/") or ".." in run.cwd.split("/")):
        return f"`cwd` must be an absolute path without `..`, not {run.cwd!r}"
    for name in run.env:
        if not _VARIABLE.fullmatch(name):
            return f"`env` has {name!r}, but a variable's name is made of letters, digits and underscores"
        if name.upper().startswith("ATTEMPTLOG_"):
            return f"`env` cannot set {name}: the ATTEMPTLOG_ variables are the worker's to set"
    return None
