"""The commands of docs/tutorial.md print what it says."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from attemptlog.launcher import Child

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)


def pattern_of(line):
    """Columns are as wide as their contents, and `…` stands for anything."""
    return ".*".join(" +".join(map(re.escape, part.split())) for part in line.split("…"))


@pytest.mark.slow
def test_the_tutorial_runs_as_written(tmp_path, monkeypatch):
    first_terminal, *second_terminal = blocks("sh")
    env = {name: value for name, value in os.environ.items() if not name.startswith("ATTEMPTLOG_")}
    env |= {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "ATTEMPTLOG_PORT": "0"}
    monkeypatch.chdir(tmp_path)
    log, output = tmp_path / "dev.log", tmp_path / "output"
    script = f"trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{''.join(second_terminal)}"
    with Child(shlex.split(first_terminal), log=log, env=env) as dev, output.open("a") as out:
        dev.wait_until(lambda: "#token=" in log.read_text(), timeout=90)
        done = subprocess.run(["bash", "-ec", script], env=env, stdout=out, stderr=out, timeout=200)
    printed = output.read_text()
    assert done.returncode == 0, printed
    shown = "".join(blocks("text")).splitlines()
    assert shown
    assert [line for line in shown if not re.search(f"^{pattern_of(line)}", printed, re.MULTILINE)] == [], printed
