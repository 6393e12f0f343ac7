"""The commands of docs/nightly-batch.md do what it says."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[2] / "docs/nightly-batch.md"


@pytest.mark.slow
def test_the_guide_runs_as_written(embedded_stack, tmp_path):
    commands = "".join(re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL))
    environment = embedded_stack.env | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    script = f"trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{commands}"
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    for shown in ("loading 2026-03-01 with the password ***", '"rows": 120', f"DAY=2026-03-01 {tmp_path}/jobs/load"):
        assert shown in done.stdout
    assert re.search(r"nightly +0/4", done.stdout)
