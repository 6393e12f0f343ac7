"""The errors that attemptlog raises on purpose. Each carries the exit status that the command line gives it."""


class AttemptlogError(Exception):
    exit_status = 1


class BadInput(AttemptlogError):
    """Bad usage, a bad setting or an unreadable file."""

    exit_status = 2


class NotFound(AttemptlogError):
    pass


class NotAllowed(AttemptlogError):
    """The credentials are missing, wrong or too weak."""


class Unavailable(AttemptlogError):
    """A service could not be reached in time. A command that was being sent may or may not be decided."""

    exit_status = 3


class Misconfigured(AttemptlogError):
    """The topics or tables are absent, or set up in a way that would lose data."""


class MissingRecords(AttemptlogError):
    """A topic no longer holds records that are needed."""

    def __init__(self, stream: str, partition: int, offset: int, held: range | None = None) -> None:
        holds = "" if held is None else f"; it holds offsets {held.start} up to {held.stop}"
        super().__init__(f"records are missing from {stream} partition {partition} at offset {offset}{holds}")
        self.stream = stream
        self.partition = partition
        self.offset = offset
