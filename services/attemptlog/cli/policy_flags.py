"""A flag for every field of a task's policy, so that a new field needs no edit here."""

import inspect
import math
import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_args

import typer

from attemptlog.base.errors import BadInput
from attemptlog_events.policy import POLICY_TYPES, PolicyFields

F = TypeVar("F", bound=Callable[..., Any])
_FLAGS = {"run_timeout": "--timeout", "locks": "--lock"}
_LEAST = {"heartbeat_timeout": 1}
# The command and its own flags make up this one.
_FIELDS = [name for name in PolicyFields.model_fields if name != "run"]


def flag_of(field: str) -> str:
    return _FLAGS.get(field, f"--{field.replace('_', '-')}")


def with_policy_flags(function: F) -> F:
    """For a command that takes `**flags`, which `policy_from` reads."""
    own = [it for it in inspect.signature(function).parameters.values() if it.kind is not it.VAR_KEYWORD]
    function.__signature__ = inspect.Signature([*own, *map(_parameter, _FIELDS)])  # type: ignore[attr-defined]
    return function


def policy_from(flags: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `register`, checked as the writer will. An error names the flag."""
    from attemptlog.client.outgoing import prepare
    from attemptlog_events.decoding import InvalidCommand

    policy = {name: value for name, value in flags.items() if value is not None}
    if "locks" in policy:
        policy["locks"] = _locks(policy["locks"])
    for name, value in policy.items():
        # JSON would carry it as null, which for many fields means no limit.
        if isinstance(value, float) and not math.isfinite(value):
            raise BadInput(f"{flag_of(name)}: expected a finite number, not {value}")
        try:
            prepare({"type": "register", "task": {"dag_id": "-", "run_id": "-", "task_id": "-"}, name: value})
        except InvalidCommand as error:
            raise BadInput(flag_of(name) + str(error).removeprefix(name)) from None
    return policy


def _parameter(name: str) -> inspect.Parameter:
    field = PolicyFields.model_fields[name]
    kind = POLICY_TYPES[name]
    if type(None) in get_args(kind):
        kind = get_args(kind)[0]
    option: dict[str, Any] = {"help": field.description, "rich_help_panel": "Policy", "min": _LEAST.get(name)}
    if name == "locks":
        kind = list[str]
        option |= {"metavar": "NAME[=LIMIT]", "help": "At most LIMIT tasks, or 1, hold NAME at once. May be repeated."}
    elif kind not in (int, float, bool, str):
        # Times go as text, for the policy's own parser.
        kind, option["metavar"] = str, "TIME" if kind.__name__ == "datetime" else "TEXT"
    annotation = Annotated[kind | None, typer.Option(flag_of(name), **option)]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation)


def _locks(given: list[str]) -> dict[str, int]:
    locks: dict[str, int] = {}
    for text in given:
        if not (found := re.fullmatch(r"([^=]+)|(.+)=([0-9]{1,10})", text, re.DOTALL)):
            raise BadInput(f"--lock {text!r}: expected NAME, or NAME=LIMIT with a whole number")
        name, limit = found[1] or found[2], int(found[3] or 1)
        if locks.setdefault(name, limit) != limit:
            raise BadInput(f"--lock: {name!r} is given two different limits")
    return locks
