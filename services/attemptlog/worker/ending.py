"""How a task's processes ended, and the words for it."""

import re
import signal
from dataclasses import dataclass
from typing import Literal

_CAUSES = {
    "fenced": "fenced: no heartbeat was acknowledged in time, so the supervisor stopped the task",
    "timed_out": "timed out: it ran for longer than its run_timeout, so the supervisor stopped it",
    "unguarded": "the task's guardian process was killed, so the task was killed too",
}
_MEMORY = "; the supervisor did not send it, and the likely cause is a lack of memory"
# What a shell exits with when its command is killed.
_KILLED_IN_A_SHELL = 128 + signal.SIGKILL


@dataclass(frozen=True)
class Ending:
    # The first process's exit status, negative for a signal.
    status: int
    # Why it was stopped. None if it ended by itself.
    cause: Literal["asked", "fenced", "timed_out", "unguarded"] | None
    # Why it could not be executed.
    error: str | None
    # How many processes outlived a first process that ended by itself, and had to be stopped.
    leftovers: int = 0

    @property
    def exit_status(self) -> int:
        """As a shell would give it."""
        return self.status if self.status >= 0 else 128 - self.status

    @property
    def is_plain(self) -> bool:
        """Whether the task ran and chose its own exit, so that its output can be left to explain it."""
        return self.cause is None and self.error is None and 0 <= self.status != _KILLED_IN_A_SHELL

    def describe(self) -> str:
        if self.cause in _CAUSES:
            return _CAUSES[self.cause]
        hint = _MEMORY if self.cause is None and self.exit_status == _KILLED_IN_A_SHELL else ""
        if self.status < 0:
            return f"killed by signal {-self.status} ({signal.strsignal(-self.status)}){hint}"
        return self.error or f"exited with status {self.status}{hint and ', which stands for SIGKILL' + hint}"

    def remarks(self, error: str | None) -> list[str]:
        """What the log must say, because the task could not."""
        verdict = [] if self.is_plain or error is None else [error]
        if not self.leftovers:
            return verdict
        return [*verdict, f"stopped {self.leftovers} of the task's processes, which outlived its first one"]


def exit_status_in(error: str) -> int | None:
    """Reads back what `describe` wrote, for a try that ran in another process."""
    if found := re.match(r"(exited with status|killed by signal) (\d+)", error):
        return int(found[2]) + 128 * found[1].startswith("killed")
    return None
