"""Breaks a real cluster under load, then checks that nothing was lost, doubled or run twice at once."""

import argparse
import logging
import math
import random
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.chaos.run import run_chaos

parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("--faults", type=int, help="how many; by default each kind once")
parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="fixes the faults, not their timing")
parser.add_argument("--one-at-a-time", action="store_true", help="slower, but shows the silence that each kind causes")
parser.add_argument("--minutes", type=float, default=math.inf, help="begin no fault after this long")
arguments = parser.parse_args()
if arguments.faults is not None and arguments.faults < 1:
    parser.error("--faults must be 1 or more")

logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
folder = Path(tempfile.mkdtemp(prefix="attemptlog-chaos-"))
print(f"Seed {arguments.seed}. Data and logs are in {folder}, which is kept if the run fails.", flush=True)
report = partial(print, flush=True)
outcome = run_chaos(folder, arguments.faults, arguments.seed, report, not arguments.one_at_a_time, arguments.minutes)
print("", *outcome.summary(), sep="\n")
if outcome.violations:
    sys.exit(1)
# The writers' disks may still be mounted there.
shutil.rmtree(folder, ignore_errors=True)
