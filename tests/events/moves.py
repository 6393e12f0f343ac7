"""Writes docs/moves.md by running the rules: python -m tests.events.moves"""

from copy import deepcopy
from datetime import timedelta
from pathlib import Path

import msgspec

from attemptlog import Task
from attemptlog_events import decode_command, ledger
from attemptlog_events.store import MemoryStore
from attemptlog_events.times import EPOCH
from tests.support.commands import OWNER, command, running

PAGE = Path(__file__).parents[2] / "docs/moves.md"
_TASK = Task("d", "r", "t")
_INTRODUCTION = """# Every move

This page is made by running the rules (`python -m tests.events.moves`). Each row is a state, and whether the attempt is
[held](lifecycle.md#holds-and-stop-evidence). Each cell is the state after that command:

- **Bold** means that the attempt was archived, and the state is that of its replacement.
- `=` means that the command was accepted and the state stayed as it was.
- Words in *italics* are the reason for a rejection. An empty cell is the rejection `invalid_state`.

The task has one retry left, the command comes from the attempt's owner, and every wait or timeout has run out.
The other finished states behave as `success` does, and `awaiting_input` as `deferred`.
[External tasks](lifecycle.md#external-tasks) have moves of their own.
"""


def _finish(state, **fields):
    return "finish", {"state": state, **OWNER, **fields}


_RUNNING = [(it.pop("type"), it) for it in running(_TASK, retries=1, retry_delay=0)]
_SITUATIONS = [
    *(_RUNNING[:count] for count in (1, 2, 3, 4)),
    [*_RUNNING, ("clear", {})],
    [*_RUNNING, _finish("up_for_retry")],
    [*_RUNNING, _finish("up_for_reschedule", reschedule_date=EPOCH)],
    [*_RUNNING, _finish("deferred")],
    [*_RUNNING, ("mark", {"state": "success"})],
    [*_RUNNING, _finish("success")],
]
_TABLES = {
    "Orchestrators and operators": {
        **{name: (name, {}) for name in ("schedule", "queue", "resume", "clear")},
        "mark failed": ("mark", {"state": "failed"}),
    },
    "Workers": {
        **{name: (name, OWNER) for name in ("start", "heartbeat")},
        **{f"finish {it}": _finish(it) for it in ("success", "up_for_retry", "deferred", "server_terminated")},
    },
    "The platform": {
        "executor-event": ("executor-event", {"state": "failed"}),
        **{name: (name, {}) for name in ("heartbeat-timeout", "queue-timeout", "orphan")},
    },
}


def _send(store, kind, fields, at=EPOCH):
    state = store.get(_TASK.key)
    guards = {} if state is None else {"try_number": state.try_number, "dispatch": state.dispatch}
    return ledger.settle(store, decode_command(msgspec.json.encode(command(kind, _TASK, **fields) | guards)), at)


def _situation(store):
    state = store.get(_TASK.key)
    return f"{state.state or 'null'}{', held' if state.held else ''}"


def _cell(store, move):
    moved = deepcopy(store)
    decision = _send(moved, *move, EPOCH + timedelta(days=1))
    if not decision.accepted:
        return "" if decision.reason == "invalid_state" else f"*{decision.reason}*"
    if decision.archived:
        return f"**{_situation(moved)}**"
    return "=" if _situation(moved) == _situation(store) else _situation(moved)


def page():
    lines = [_INTRODUCTION]
    for title, moves in _TABLES.items():
        lines += [
            f"## {title}\n",
            f"| From | {' | '.join(f'`{it}`' for it in moves)} |",
            "|---" * (len(moves) + 1) + "|",
        ]
        for steps in _SITUATIONS:
            store = MemoryStore()
            for step in steps:
                _send(store, *step)
            lines.append(f"| {_situation(store)} | {' | '.join(_cell(store, it) for it in moves.values())} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
