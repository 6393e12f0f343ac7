"""attemptlog owns the identity and lifecycle of task attempts.

The README lists the public surface, of which the names below are the client.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from attemptlog.base.errors import AttemptlogError, BadInput, NotAllowed, NotFound, Unavailable
    from attemptlog.base.settings import Settings
    from attemptlog.client.attempt import Attempt, SyncAttempt
    from attemptlog.client.client import Client
    from attemptlog.client.endings import AttemptStopped, TaskFinished
    from attemptlog.client.sync import SyncClient
    from attemptlog.client.views import TaskView, TryView
    from attemptlog_events import Checkpoint, Decision, InvalidCommand, Task, commands

__all__ = [
    "Attempt",
    "AttemptStopped",
    "AttemptlogError",
    "BadInput",
    "Checkpoint",
    "Client",
    "Decision",
    "InvalidCommand",
    "NotAllowed",
    "NotFound",
    "Settings",
    "SyncAttempt",
    "SyncClient",
    "Task",
    "TaskFinished",
    "TaskView",
    "TryView",
    "Unavailable",
    "commands",
]
_OWN_MODULES = {
    "Attempt": "client.attempt",
    "AttemptStopped": "client.endings",
    "AttemptlogError": "base.errors",
    "BadInput": "base.errors",
    "Client": "client.client",
    "NotAllowed": "base.errors",
    "NotFound": "base.errors",
    "Settings": "base.settings",
    "SyncAttempt": "client.attempt",
    "SyncClient": "client.sync",
    "TaskFinished": "client.endings",
    "TaskView": "client.views",
    "TryView": "client.views",
    "Unavailable": "base.errors",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that a process which needs one small module does not load them all."""
    if name == "__version__":
        return import_module("attemptlog.base.version").installed_version()
    if name not in __all__:
        raise AttributeError(f"module 'attemptlog' has no attribute {name!r}")
    module = f"attemptlog.{_OWN_MODULES[name]}" if name in _OWN_MODULES else "attemptlog_events"
    return getattr(import_module(module), name)
