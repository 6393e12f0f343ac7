"""The one decoder of commands, for the writer, `publish` and `replay` alike."""

import codecs
from collections.abc import Collection
from typing import Annotated, Any, Final, get_args

from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, from_json, to_json

from attemptlog_events import commands, limits, version_1
from attemptlog_events.commands import Command
from attemptlog_events.fields import WITHOUT_NUL, WITHOUT_NUL_OR_SLASH
from attemptlog_events.policy import POLICY_TYPES
from attemptlog_events.task import Task

COMMAND_ADAPTER: Final[TypeAdapter[Command]] = TypeAdapter(Annotated[Command, Field(discriminator="type")])
COMMAND_TYPES: Final[dict[str, type[Command]]] = {
    model.model_fields["type"].default: model for model in get_args(Command)
}
_validate_json: Final = COMMAND_ADAPTER.validator.validate_json
_TASK_ADAPTER: Final = TypeAdapter(Task)
_NESTED: Final[dict[str, type[BaseModel]]] = {
    "policy": commands.PolicyFields,
    "external": commands.ExternalPair,
    "live": commands.ImportedLiveAttempt,
    "history": commands.ImportedAttempt,
}
_WHOLE_NUMBERS: Final = frozenset({"max_tries", "try_number", "dispatch", "pid"}) | {
    name for name, kind in POLICY_TYPES.items() if kind in (int, int | None)
}
_PATTERN_PROBLEMS: Final = {WITHOUT_NUL: "must not hold NUL", WITHOUT_NUL_OR_SLASH: "must not hold / or NUL"}
_PROBLEMS: Final = {
    "missing": "is required",
    "extra_forbidden": "is not a known field",
    "unexpected_keyword_argument": "is not a known field",
}
_PROBLEMS_NAMED: Final = 3


class InvalidCommand(ValueError):
    """A malformed command. The message names the field; the attributes hold what could still be read."""

    def __init__(self, message: str, document: object = None) -> None:
        super().__init__(message)
        fields = document if isinstance(document, dict) else {}
        self.type = _short_text(fields.get("type"))
        self.command_id = _short_text(fields.get("command_id"))
        self.task = _task_if_valid(fields.get("task"))


def decode_command(value: bytes) -> Command:
    """Reads one command, or raises InvalidCommand."""
    if len(value) > limits.COMMAND_BYTES:
        raise InvalidCommand(f"command: {len(value)} bytes is over the limit of {limits.COMMAND_BYTES}")
    try:
        command: Command = _validate_json(value)
    except ValidationError:
        command = _decode_forgivingly(value)
    if len(value) > limits.TASK_KEY_BYTES - 16 and len(command.task.key.encode()) > limits.TASK_KEY_BYTES:
        raise InvalidCommand(f"task: its ids take more than {limits.TASK_KEY_BYTES} bytes together")
    return command


def decode_as_version_1(value: bytes) -> Command:
    """For deciding again what those rules decided: they refused whatever came later."""
    command = _decode_forgivingly(value, version_1.COMMANDS) if len(value) <= limits.COMMAND_BYTES else None
    if command is not None and (
        problem := version_1.unknown_in(document := from_json(value.removeprefix(codecs.BOM_UTF8)))
    ):
        raise InvalidCommand(problem, document | {"type": command.type})
    return decode_command(value)


def encode_command(command: Command) -> bytes:
    named = command.model_fields_set | {"type"}
    return command.__pydantic_serializer__.to_json(command, include=named, exclude_none=True)


def _decode_forgivingly(value: bytes, known: Collection[str] = COMMAND_TYPES) -> Command:
    """The slow path: accepts the spellings that people use, and explains what is still wrong."""
    try:
        document = from_json(value.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        raise InvalidCommand(f"command: not JSON ({error})") from None
    if not isinstance(document, dict):
        raise InvalidCommand("command: expected a JSON object")
    spelled = document.get("type")
    name = spelled.strip().lower().replace("_", "-") if isinstance(spelled, str) else ""
    if name not in known:
        problem = "is required" if spelled is None else f"{spelled!r:.60} is not a command"
        raise InvalidCommand(f"type: {problem}; expected one of {', '.join(known)}", document)
    document = _tidy(document, COMMAND_TYPES[name]) | {"type": name}
    try:
        command: Command = _validate_json(to_json(document))
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)[:_PROBLEMS_NAMED]
        raise InvalidCommand("; ".join(map(_describe, problems)), document) from None
    except ValueError:
        raise InvalidCommand(f"command: nested more than {limits.PAYLOAD_DEPTH} deep", document) from None
    return command


def _tidy(document: Any, model: type[BaseModel]) -> Any:
    """Drops null fields, which count as absent, and lower-cases states. Unknown fields stay, to be refused."""
    if isinstance(document, list):
        return [_tidy(item, model) if isinstance(item, dict) else item for item in document]
    if not isinstance(document, dict):
        return document
    tidied = {}
    for field, value in document.items():
        if value is None and field in model.model_fields:
            continue
        if field in ("state", "if_state") and isinstance(value, str):
            value = value.strip().lower()
        elif field == "task" and isinstance(value, dict):
            value = {name: _whole(part) for name, part in value.items() if part is not None or name != "map_index"}
        elif field in _WHOLE_NUMBERS:
            value = _whole(value)
        elif field == "locks" and isinstance(value, dict):
            value = {name: _whole(limit) for name, limit in value.items()}
        elif field in _NESTED:
            value = _tidy(value, _NESTED[field])
        tidied[field] = value
    return tidied


def _whole(value: object) -> object:
    """Data frames write 2 as 2.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _describe(error: ErrorDetails) -> str:
    field = ".".join(repr(str(part)[:60])[1:-1] for part in error["loc"][1:])
    context = error.get("ctx", {})
    if error["type"] == "value_error":
        problem = str(context["error"])
    elif error["type"] == "string_pattern_mismatch":
        problem = _PATTERN_PROBLEMS.get(context["pattern"]) or f"must match {context['pattern']}"
    else:
        problem = _PROBLEMS.get(error["type"]) or error["msg"].removeprefix("Input ").replace("\0", "NUL")[:300]
    return f"{field}: {problem}" if field else problem


def _short_text(value: object) -> str | None:
    return value if isinstance(value, str) and len(value) <= limits.NAME_CHARACTERS and "\0" not in value else None


def _task_if_valid(value: object) -> Task | None:
    try:
        task = _TASK_ADAPTER.validate_json(to_json(value))
    except ValueError:
        return None
    return task if len(task.key.encode()) <= limits.TASK_KEY_BYTES else None
