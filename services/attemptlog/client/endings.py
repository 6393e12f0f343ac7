"""The two ways in which `client.attempt(...)` ends that are neither a success nor the body's own error."""

from attemptlog.base.errors import AttemptlogError


class TaskFinished(AttemptlogError):
    """There is no try to run: the task has finished, in `state`. Only a clear makes it run again."""

    def __init__(self, task: str, state: str) -> None:
        super().__init__(task, state)
        self.state = state

    def __str__(self) -> str:
        return f"{self.args[0]} has finished, and is {self.state}"


class AttemptStopped(AttemptlogError):
    """The attempt was told to stop, or was over for the service before its body ended."""
