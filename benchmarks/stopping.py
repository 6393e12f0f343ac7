"""From an accepted clear to the task's SIGTERM: `python -m benchmarks.stopping`, about 40 s."""

import argparse
import random
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from attemptlog import AttemptStopped, Task
from attemptlog.testing.stack import Stack
from benchmarks import report
from benchmarks.deployment import DEV_LAYOUT, deployed
from benchmarks.failure import BenchmarkFailed, expect
from benchmarks.stack import real_servers

# No heartbeat comes due in a run, so only the news can stop a task.
_INTERVAL, _TIMEOUT = 3600, 36_000
_PATIENCE = 60
# The task's own process notes the time.
_JOB = """import os, signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
with open(os.path.join(sys.argv[1], os.environ["ATTEMPTLOG_TASK_ID"]), "a", buffering=1) as notes:
    print("ready", file=notes)
    signal.sigwait([signal.SIGTERM])
    print(time.time(), file=notes)
"""


def measure(stack: Stack, rounds: int, clears: int) -> dict[str, list[list[float]]]:
    """For each way of running a task, each round's delays in milliseconds, from the log time of the clear."""
    argv = [sys.executable, "-I", "-S", "-c", _JOB, str(stack.folder)]
    by_worker, by_run, in_process = (Task("stopping", "benchmark", name) for name in ("worker", "run", "attempt"))
    interval = ("--heartbeat-interval", str(_INTERVAL))
    stack.spawn("worker", "--allow", sys.executable, "--drain", "0", *interval)
    stack.send({"type": "register", "task": by_worker, "run": {"argv": argv}, "heartbeat_timeout": _TIMEOUT})
    stack.spawn("run", str(by_run), "--heartbeat-timeout", str(_TIMEOUT), *interval, "--", *argv)
    sides: dict[str, Callable[[], float]] = {
        "worker": partial(_clear_process, stack, by_worker),
        "run": partial(_clear_process, stack, by_run),
        "client.attempt": partial(_clear_block, stack, in_process),
    }
    delays: dict[str, list[list[float]]] = {name: [[] for _ in range(rounds)] for name in sides}
    for number in range(rounds):
        for _ in range(clears):
            for name, clear in sides.items():
                delays[name][number].append(round(1000 * clear(), 1))
    for task in (by_worker, by_run, in_process):
        evidence = [it["stop_evidence"] for it in stack.tries(task)[: rounds * clears - 1]]
        expect(f"the stop evidence of {task}", evidence, ["supervisor_ack"] * (rounds * clears - 1))
    return delays


def _clear_process(stack: Stack, task: Task) -> float:
    (notes := stack.folder / task.task_id).touch()
    ready = len(_wait_for_notes(notes, lambda lines: lines[-1:] == ["ready"]))
    cleared_at = _clear(stack, task)
    return float(_wait_for_notes(notes, lambda lines: len(lines) > ready)[ready]) - cleared_at


def _clear_block(stack: Stack, task: Task) -> float:
    block = stack.client.attempt(task, heartbeat_interval=_INTERVAL, heartbeat_timeout=_TIMEOUT)
    with ThreadPoolExecutor(1) as thread, suppress(AttemptStopped), block as attempt:
        cleared_at = thread.submit(_clear, stack, task)
        expect("whether the block was told to stop", attempt.wait_for_stop(_PATIENCE), True)
        told_at = time.time()
    return told_at - cleared_at.result()


def _clear(stack: Stack, task: Task) -> float:
    """At a random moment of the long poll, and once the last side's replacement has started."""
    time.sleep(random.uniform(0.15, 0.35))
    decision = stack.send({"type": "clear", "task": task, "if_state": "running"})
    expect("the outcome of a clear", decision.outcome, "applied")
    return decision.at.timestamp()


def _wait_for_notes(file: Path, are_enough: Callable[[list[str]], bool]) -> list[str]:
    deadline = time.monotonic() + _PATIENCE
    while not are_enough(lines := file.read_text().split()):
        if time.monotonic() > deadline:
            raise BenchmarkFailed(f"the task under `{file.name}` did not start or stop within {_PATIENCE} s")
        time.sleep(0.02)
    return lines


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--clears", type=int, default=7, help="in each round, for each way of running a task")
    parser.add_argument("--output", type=Path, help="a file for the results, as JSON")
    options = parser.parse_args(arguments)
    if min(options.rounds, options.clears) < 1:
        parser.error("--rounds and --clears must be positive")

    results: dict[str, Any] = {"machine": report.machine()}
    with real_servers() as servers, deployed(servers, DEV_LAYOUT) as deployment:
        results["delays_ms"] = measure(deployment.stack, options.rounds, options.clears)
    report.save(results, options.output)
    targets = []
    for name, rounds in results["delays_ms"].items():
        medians = [statistics.median(it) for it in rounds]
        middle = statistics.median(medians)
        print(f"{name}: {report.spread(medians)} ms; the slowest clear took {max(map(max, rounds)):.0f}")
        targets.append(report.Target(f"from a clear to the stop under {name}, median ms", middle, "at most", 100))
    report.print_targets(targets)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkFailed as error:
        sys.exit(f"The benchmark failed: {error}")
