"""python -m tests.simulation --seeds 10000"""

import argparse
import gc
import sys
import time
import traceback
from collections import Counter
from contextlib import nullcontext

from tests.simulation.bugs import BUGS
from tests.simulation.run import Run


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description="Simulate faults, seed by seed.")
    parser.add_argument("--seeds", type=int, default=100, help="how many seeds to run (default: 100)")
    parser.add_argument("--first", type=int, default=0, help="the first of them (default: 0)")
    parser.add_argument("--seed", type=int, help="run this one seed and print all that happens")
    parser.add_argument("--bug", choices=BUGS, help="plant this bug, to see it caught")
    given = parser.parse_args()
    if given.seeds < 1:
        parser.error("--seeds must be at least 1")
    # What the imports made lives for good, and walking it again and again would take much of a run.
    gc.freeze()
    gc.set_threshold(20_000)
    suffix = f" --bug {given.bug}" if given.bug else ""
    with BUGS[given.bug]() if given.bug else nullcontext():
        return (
            show(given.seed) if given.seed is not None else sweep(range(given.first, given.first + given.seeds), suffix)
        )


def show(seed):
    run = Run.of(seed)
    for at, *words in run.world.trace:
        print(f"{at:8.3f}", *words)
    if run.failure is not None:
        traceback.print_exception(run.failure)
    print(f"seed {seed} {'passed' if run.failure is None else 'failed'}; fingerprint {run.fingerprint}")
    return int(run.failure is not None)


def sweep(seeds, suffix):
    faults, failed, started = Counter(), 0, time.process_time()
    for done, seed in enumerate(seeds, 1):
        run = Run.of(seed)
        faults += run.world.faults
        if run.failure is not None:
            failed += 1
            print(run.report() + suffix, flush=True)
        if done % 500 == 0:
            print(f"{done} of {len(seeds)} seeds, {failed} failed", file=sys.stderr)
    print("Faults:", ", ".join(f"{kind} {count}" for kind, count in sorted(faults.items())))
    each = (time.process_time() - started) / len(seeds) * 1000
    print(f"{len(seeds) - failed} seeds passed and {failed} failed, at {each:.0f} ms of CPU each")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
