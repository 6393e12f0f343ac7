import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_a_program_written_for_the_first_release_runs_unchanged(tmp_path):
    program = Path(__file__).with_name("first_release_program.py")
    done = subprocess.run([sys.executable, program, tmp_path], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "done\n", done.stderr
