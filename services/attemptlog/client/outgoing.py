"""Preparing a command to be sent, for both clients."""

import uuid
from collections.abc import Mapping
from typing import Any

import msgspec
from pydantic import BaseModel

from attemptlog_events.commands import Command
from attemptlog_events.decoding import InvalidCommand, decode_command, encode_command

CommandLike = Command | Mapping[str, Any]


def prepare(command: CommandLike) -> Command:
    """Checks a command as the writer will, and gives it a `command_id`, so that sending it again is safe."""
    if not isinstance(command, BaseModel | Mapping):
        problem = f"expected a command or a mapping, not a {type(command).__name__}"
        raise InvalidCommand(f"command: {problem}; `send` takes one, and `send_all` and `publish` a list")
    try:
        encoded = encode_command(command) if isinstance(command, BaseModel) else msgspec.json.encode(dict(command))
    except (TypeError, ValueError) as error:
        raise InvalidCommand(f"command: cannot be written as JSON ({error})") from None
    checked = decode_command(encoded)
    return checked.model_copy(update={"command_id": checked.command_id or uuid.uuid4().hex, "at": None})
