"""A fixed set of seeds. `python -m tests.simulation --seeds 10000` is the long run."""

import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.simulation.bugs import BUGS
from tests.simulation.run import Run

SEEDS = range(60)
# The rarest bug is caught well within these.
HUNTING_SEEDS = range(200)


def test_safety_and_progress_hold_under_every_kind_of_fault():
    faults = Counter()
    for seed in SEEDS:
        run = Run.of(seed)
        assert run.failure is None, run.report()
        faults += run.world.faults
    wanted = {"crash", "zombie", "upgrade", "failed batch", "repeated batch", "lost acknowledgement", "rebalance"}
    wanted |= {"failed write", "failed commit", "failed disk read", "damaged row", "zeroed page", "task dies"}
    wanted |= {"external traffic", "locks traffic", "one wrong log time"}
    assert wanted | {"log time jumps", "expiry", "disk lost"} <= set(faults)


def test_a_seed_gives_the_same_run_in_another_process():
    argv = [sys.executable, "-m", "tests.simulation", "--seed", "7"]
    shown = subprocess.run(argv, env=os.environ | {"PYTHONHASHSEED": "1"}, capture_output=True, text=True, check=True)
    assert shown.stdout.split()[-1] == Run.of(7).fingerprint != Run.of(8).fingerprint


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug):
    with BUGS[bug]():
        caught = next((run for run in map(Run.of, HUNTING_SEEDS) if run.failure is not None), None)
    assert caught is not None
    print(caught.report())
    assert Run.of(caught.seed).failure is None
