"""The command that hands a task to the workers."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from attemptlog.base.errors import BadInput, NotFound, Unavailable
from attemptlog.base.settings import Settings
from attemptlog.cli import options, run_options
from attemptlog.cli.app import command
from attemptlog.cli.outcomes import wait_and_exit
from attemptlog.cli.output import Format, Output, note, print_decisions, printable
from attemptlog.cli.policy_flags import policy_from, with_policy_flags
from attemptlog.explain.words import moment
from attemptlog_events.events import TaskRegistered
from attemptlog_events.records import Decision
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import FINISHED

if TYPE_CHECKING:
    from attemptlog.client.client import Client
    from attemptlog.client.pages import Tries


@command()
@with_policy_flags
async def submit(
    settings: Settings,
    task: options.TaskPath,
    argv: Annotated[list[str] | None, run_options.ARGV] = None,
    map_index: options.MapIndex = None,
    wait: Annotated[bool, typer.Option("--wait", help="Go on as `attemptlog wait` does.")] = False,
    dag_file: Annotated[str | None, typer.Option(help="Instead of ARGV: an Airflow Dag file on the worker.")] = None,
    python: Annotated[str | None, typer.Option(help="With --dag-file: the Python that has the Task SDK.")] = None,
    fence: run_options.Fence = True,
    cwd: run_options.Cwd = None,
    env: run_options.Env = None,
    final_exit_codes: run_options.FinalExitCodes = None,
    output: Output = Format.table,
    **flags: Any,
) -> None:
    """Register a task for a worker to execute. The stream keeps the command for good, so put no secret in it.

    Submitting a task again replaces its whole policy: a flag that is left out goes back to its default.
    """
    from attemptlog import Client
    from attemptlog.client.outgoing import prepare
    from attemptlog.client.runs import parse_run

    named = options.parse_task(task, map_index)
    run = _what_to_run(argv, dag_file, python) | run_options.run_settings(fence, cwd, env, final_exit_codes)
    parse_run(run)
    register = prepare({"type": "register", "task": named, **policy_from(flags), "run": run})
    async with Client.through_api(settings) as client:
        before = await _described(client, named)
        decision = await client.send(register)
        if not (wait and decision.accepted):
            _print(decision, output)
        if not decision.accepted:
            raise typer.Exit(1)
        if not any(isinstance(event, TaskRegistered) for event in decision.events):
            for line in _news(before, await _described(client, named), wait):
                note(printable(f"{named}: {line}"))
        if wait:
            await wait_and_exit(client, named, output)


def _print(decision: Decision, output: Format) -> None:
    if output is Format.table and decision.accepted and decision.live and decision.live.try_number == 0:
        # The scheduler allocates try 1, so there is no try or state to show yet.
        due = decision.live.due_at
        print(printable(f"{decision.task}: submitted" + (f", to run from {moment(due)}" if due else "")))
    else:
        print_decisions([decision], output)


def _what_to_run(argv: list[str] | None, dag_file: str | None, python: str | None) -> dict[str, Any]:
    if argv and argv[0] and dag_file is None and python is None:
        return {"argv": argv}
    if dag_file and python and not argv:
        from attemptlog.client.runs import names_python

        if not names_python(python):
            raise BadInput("--python: workers admit only a program whose file name begins with python or pypy")
        return {"airflow": {"python": python, "dag_file": dag_file}}
    raise BadInput("give either a command after --, or both --dag-file and --python")


async def _described(client: "Client", task: Task) -> "Tries | None":
    """Submitting needs no tables, so it goes on without them."""
    try:
        return await client.describe(task)
    except (NotFound, Unavailable):
        return None


def _news(before: "Tries | None", after: "Tries | None", wait: bool) -> list[str]:
    if after is None:
        return ["it was submitted before; the tables cannot say now what changed, or whether it will run"]
    return [*(_changes(before.task.policy, after.task.policy) if before else ()), _prospect(after, wait)]


def _changes(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    old, new = _spelled(before), _spelled(after)
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    lines = [f"{name} changed from {old.get(name, 'none')} to {new.get(name, 'none')}" for name in changed]
    return lines or ["it was already submitted so, and nothing changed"]


def _spelled(policy: dict[str, Any]) -> dict[str, str]:
    fields = policy | {"run": None} | {f"run.{name}": value for name, value in (policy["run"] or {}).items()}
    return {name: json.dumps(it, ensure_ascii=False, sort_keys=True) for name, it in fields.items() if it is not None}


def _prospect(found: "Tries", wait: bool) -> str:
    """Whether what was just submitted will run."""
    row = found.task
    if row.state in FINISHED:
        return f"it has already finished as {row.state} and will not run; `attemptlog clear` lets it run again"
    if row.stop_cause is not None:
        return f"try {row.try_number} is being stopped for its {row.stop_cause}; only a retry or a clear runs it again"
    if row.state in ("queued", "running") and row.run != row.policy["run"]:
        return f"try {row.try_number} is {row.state} with the earlier command; only a retry or a clear runs the new one"
    if row.state in ("queued", "running"):
        return f"try {row.try_number} is already {row.state}, and goes on; no second one is started"
    # Waiting begins by saying what for.
    return "it will run as now submitted" + ("" if wait else f". {found.waiting_for}")
