"""Seeded random walks through the lifecycle."""

import random
from dataclasses import asdict
from datetime import timedelta
from uuid import UUID

import msgspec

from attemptlog_events import decode_command, ledger
from attemptlog_events.store import MemoryStore
from attemptlog_events.times import EPOCH

_ONWARD = {None: "schedule", "up_for_retry": "schedule", "up_for_reschedule": "schedule", "scheduled": "queue"}
_ONWARD |= {"queued": "start", "running": "finish", "restarting": "finish", "deferred": "resume"}
_KINDS = [
    "register",
    "schedule",
    "queue",
    "start",
    "heartbeat",
    "finish",
    "resume",
    "clear",
    "clear",
    "mark",
    "executor-event",
    "orphan",
]
_KINDS += ["heartbeat-timeout", "queue-timeout", "put-value", "delete-value"]
_EXTERNAL = ["dispatch", "dispatch", "observe", "observe", "stop", "withdraw"]
_REPORTS = ["success", "failed", "up_for_retry", "up_for_retry", "up_for_reschedule", "deferred", "awaiting_input"]


def _fields(rng, kind, state):
    owner = {"hostname": "a", "pid": 1 if rng.random() < 0.85 else 2}
    if kind == "register":
        return {
            "retries": rng.randrange(4),
            "retry_delay": rng.choice([0, 5]),
            "retry_backoff": rng.choice([0, 2]),
            "infra_retries": rng.randrange(2),
            "heartbeat_timeout": 10,
            "queue_timeout": 5,
            **rng.choice([{}, {}, {"run_timeout": 20}, {"locks": {"db": 1}}, {"run": {"argv": ["x"]}, "priority": 2}]),
        }
    if kind == "finish":
        acknowledges = rng.random() < (0.7 if state.state == "restarting" else 0.1)
        report = "server_terminated" if acknowledges else rng.choice(_REPORTS)
        extra = {
            "up_for_reschedule": {"reschedule_date": state.clock},
            "deferred": {"deferral": {"n": 1}, "timeout": 9},
        }
        return {"state": report, **owner, **extra.get(report, {})}
    return {
        "start": owner,
        "heartbeat": owner,
        "mark": {"state": rng.choice(["success", "failed", "skipped"])},
        "resume": rng.choice([{"event": [1]}, {"error": "boom"}]),
        "clear": {"prevent_running": rng.random() < 0.2},
        "executor-event": {"state": "failed", "started": rng.random() < 0.8},
        "orphan": rng.choice([{}, {"silent_for": 10}]),
        "put-value": {"key": rng.choice("ab"), "value": rng.random()},
        "delete-value": {"key": rng.choice("ab")},
    }.get(kind, {})


def _external_fields(rng, kind, state):
    pair = {"id": UUID(int=rng.randrange(9)), "try_number": rng.randrange(1, 9)}
    if state is not None and state.external is not None and rng.random() < 0.6:
        pair = state.external
    if kind == "dispatch":
        policy = {"heartbeat_timeout": 10, "queue_timeout": 5, "run": {"workload": "w"}}
        return {"external": pair, "policy": policy, "command_id": f"workload-{rng.random()}"}
    if kind == "observe":
        return {"external": pair, "state": rng.choice(["running", "success", "up_for_retry", "deferred", "null"])}
    open_workloads = [it.id for it in (state.workload, *state.waiting) if it]
    return {"workload": rng.choice([*open_workloads, "unknown"])} if kind == "withdraw" else {}


def _next_command(rng, task, before, external):
    kind = ("dispatch" if external else "register") if before is None else rng.choice(_KINDS)
    if before is not None and rng.random() < 0.5:
        kind = _ONWARD.get(before.state, "dispatch" if external else "clear")
    if before is not None and external and rng.random() < 0.25:
        kind = rng.choice(_EXTERNAL)
    if before is not None and before.awaits_locks and rng.random() < 0.5:
        return {"type": "grant", "task": asdict(task), "for_dispatch": before.next_start, "tokens": {"db": 1}}
    fields = _external_fields(rng, kind, before) if kind in _EXTERNAL else _fields(rng, kind, before)
    return {"type": kind, "task": asdict(task), **fields}


def walk(seed, tasks, steps, external=False, wrong_times=False):
    """Yields (command as a dict, log time, state before, decision, state after)."""
    rng, store, log_time = random.Random(seed), MemoryStore(), EPOCH + timedelta(days=20000)
    for _ in range(steps):
        task = rng.choice(tasks)
        before = store.get(task.key)
        command = _next_command(rng, task, before, external)
        if before is not None:
            command["try_number"] = max(0, before.try_number - (rng.random() < 0.1))
            command["dispatch"] = max(0, before.dispatch - (rng.random() < 0.05))
        if rng.random() < 0.3:
            command.setdefault("command_id", f"id-{rng.randrange(60)}")
        log_time += timedelta(seconds=rng.choice([0, 1, 7, 30, -5]))
        stamped = log_time + timedelta(days=rng.choice([-1, 1])) if wrong_times and rng.random() < 0.03 else log_time
        decision = ledger.settle(store, decode_command(msgspec.json.encode(command)), stamped)
        yield command, stamped, before, decision, store.get(task.key)
