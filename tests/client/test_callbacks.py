import sys
from dataclasses import replace
from pathlib import Path

from attemptlog.launcher import Child
from tests.support.commands import command, launch, running

EXAMPLE = Path(__file__).parents[2] / "examples/callback_consumer.py"


def test_the_example_acts_once_on_each_request_across_a_restart(attemptlog_stack, task, tmp_path):
    stack = attemptlog_stack

    def consume_until(log, last_line):
        with Child([sys.executable, str(EXAMPLE), str(tmp_path / "state")], log=log, env=stack.env) as consumer:
            consumer.wait_until(lambda: last_line in log.read_text())
            # A request that comes after it shows that the last one's checkpoint was saved.
            sentinel = replace(task, run_id=f"sentinel-{log.stem}-{task.run_id[::-1]}")
            stack.send_all([*running(sentinel), command("executor-event", sentinel, try_number=1, state="failed")])
            consumer.wait_until(lambda: sentinel.run_id in log.read_text())
        return [line for line in log.read_text().splitlines() if task.run_id in line]

    retry, failure = f"retry callback: '{task}' try 1", f"failure callback: '{task}' try 2"
    crashed = command("executor-event", task, try_number=1, state="failed")
    stack.send_all([*running(task, retries=1, retry_delay=0), crashed, crashed])
    assert consume_until(tmp_path / "first.log", retry) == [retry]
    crashed = crashed | {"try_number": 2}
    stack.send_all([*launch(task, 2), crashed, crashed])
    assert consume_until(tmp_path / "second.log", failure) == [failure]
