"""The digest of a dispatch's log. It is kept as a value of the try, which no command can change or delete."""

from typing import cast

from attemptlog_events.commands import LogDigest
from attemptlog_events.events import ValueStored
from attemptlog_events.rules.ruling import Ruling, applied, invalid_state, rejected
from attemptlog_events.state import Archive, LogDigests, TaskState


def log_digest(state: TaskState, command: LogDigest, archive: Archive) -> Ruling:
    assert command.attempt_id is not None
    key, name = state.task.key, str(command.for_dispatch)
    is_live = command.attempt_id.int == state.attempt_id.int
    number = state.try_number if is_live else archive.archived_try(key, command.attempt_id)
    if not number:
        return invalid_state(state, command)
    value = {"attempt_id": str(command.attempt_id), "sha256": command.sha256, "size": command.size}
    if (earlier := cast(LogDigests, archive).log_digest(key, number, name)) is None:
        return applied(ValueStored(number, "log", name, value))
    log = f"the log of dispatch {name} of try {number}"
    if earlier == value:
        return Ruling("unchanged", message=f"{log} already had this digest")
    return rejected("exists", f"{log} already has another digest")
