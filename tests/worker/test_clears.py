"""Clears of running jobs never let two attempts run at once."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.support.commands import command
from tests.worker.support import Witness, decisions, eventually, submit

pytestmark = pytest.mark.slow

CLEARS = int(os.environ.get("ATTEMPTLOG_TEST_CLEARS", "20"))
TASKS = 4


def clear_at_random_moments(stack, task, witness, count):
    """Most clears find the job running. The others fall wherever the last restart has got to."""
    chance = random.Random(task.key)
    for number in range(count):
        if number == 0 or chance.random() < 0.7:
            stack.wait_for(task, "running")
        time.sleep(chance.uniform(0, 0.4))
        assert stack.send(command("clear", task)).accepted
    (witness.folder / "succeed").touch()
    stack.send(command("clear", task))
    stack.wait_for(task, "success")


@pytest.mark.timeout(120 + 5 * CLEARS)
def test_clears_at_random_moments(stack, task, tmp_path, own_jobs, spawn):
    for _ in range(2):
        spawn(stack, "worker", "--allow", own_jobs, "--grace", "0.4", "--heartbeat-interval", "0.1")
    witnesses = {replace(task, map_index=index): Witness(tmp_path / str(index)) for index in range(TASKS)}
    for each, witness in witnesses.items():
        # Some processes linger past the grace, and so need SIGKILL.
        submit(stack, each, witness.argv(linger=0.5, last_try=10**6))
    with ThreadPoolExecutor(TASKS) as threads:
        list(threads.map(lambda it: clear_at_random_moments(stack, *it, CLEARS // TASKS), witnesses.items()))

    evidence = []
    for each, witness in witnesses.items():
        tries = stack.tries(each)
        assert witness.events("overlap") == []
        assert [it["try_number"] for it in tries] == list(range(1, len(tries) + 1))
        assert {it["archive_reason"] for it in tries[:-1]} == {"clear"}
        assert [it for it in decisions(stack, each) if it["callback"]] == []
        starts = [event.try_number for event in witness.events("start", "success")]
        assert starts == sorted(set(starts))
        evidence += [it["stop_evidence"] for it in tries[:-1]]
    print({kind: evidence.count(kind) for kind in set(evidence)})
    assert evidence.count("supervisor_ack") >= CLEARS // 4
    assert "presumed" not in evidence


def test_the_witness_sees_the_overlap_that_a_false_executor_event_causes(embedded_stack, task, witness, start_worker):
    start_worker(embedded_stack, grace=60)
    submit(embedded_stack, task, witness.argv())
    witness.wait_for_tree()
    lie = command("executor-event", task, try_number=1, state="failed")
    embedded_stack.send_all([command("clear", task), lie])
    assert eventually(lambda: witness.events("overlap"))[0].try_number == 2
    for event in witness.events("start", "child", "daemon"):
        os.kill(event.pid, 9)


@pytest.mark.parametrize("first", ["supervisor_ack", "executor_event", "either"])
def test_the_acknowledgement_racing_an_executor_event_gives_one_replacement(
    embedded_stack, task, witness, proxy, start_worker, first
):
    stack, raced = embedded_stack, []

    def race(path, body):
        if b"server_terminated" in body and not raced:
            raced.append(beside.submit(stack.send, command("executor-event", task, try_number=1, state="failed")))
            if first != "either":
                raced[0].result()

    setattr(proxy, "after" if first == "supervisor_ack" else "before", race)
    with ThreadPoolExecutor(1) as beside:
        start_worker(stack, proxy.url)
        submit(stack, task, witness.argv(linger=0.1))
        witness.wait_for_tree()
        stack.send(command("clear", task))
        stack.wait_for(task, "success")

    raced[0].result()
    eventually(lambda: sum(it["type"] == "finish" for it in decisions(stack, task)) >= 2)
    old, new = stack.tries(task)
    assert first in (old["stop_evidence"], "either")
    assert [event.try_number for event in witness.events("success", "overlap")] == [new["try_number"]] == [2]
    assert [it["callback"] for it in decisions(stack, task) if it["archived"] or it["callback"]] == [None]
