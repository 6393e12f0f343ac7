import subprocess
import sys
from pathlib import Path

import typer.main

from attemptlog.cli.app import app

COMPLETE = """
eval "$(attemptlog --show-completion)"
for line; do
    read -ra COMP_WORDS <<< "attemptlog $line"
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    _attemptlog_completion attemptlog
    echo "${COMPREPLY[@]}"
done
"""


def test_no_switch_is_shown_as_taking_a_value(capsys):
    group = typer.main.get_command(app)
    for words in [[], *([name] for name in group.commands)]:
        group.main([*words, "--help"], standalone_mode=False)
        shown = capsys.readouterr().out
        assert "Usage" in shown
        assert "<bool>" not in shown, words
        assert "<path>" in shown or "--database-url" not in shown


def test_bash_completes_commands_flags_and_choices(tmp_path):
    lines = ["sub", "submit a/b/c --retry-d", "list -o js"]
    env = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "HOME": str(tmp_path)}
    done = subprocess.run(["bash", "-ec", COMPLETE, "bash", *lines], env=env, capture_output=True, text=True)
    offered = [sorted(line.split()) for line in done.stdout.splitlines()]
    assert offered == [["submit"], ["--retry-delay"], ["json", "jsonl"]], done.stderr
