"""The guardian, with no service."""

import asyncio
import gc
import signal
import uuid
from contextlib import closing

import psutil
import pytest
import uvloop

from attemptlog.client.lease import Lease, heartbeat_interval
from attemptlog.worker.ending import Ending
from attemptlog.worker.guardian import now
from attemptlog.worker.guardians import Guardians
from attemptlog.worker.process_tree import process_tree
from tests.worker.support import eventually


def forked(argv, grace=0.3, linger=0.1, guardians=None):
    identity = {"ATTEMPT_ID": str(uuid.uuid4()), "DISPATCH": "1", "TRY_NUMBER": "1"}
    variables = {f"ATTEMPTLOG_{name}": value for name, value in identity.items()}
    return process_tree(argv, variables, grace, linger=linger, start_guardian=guardians and guardians.start)


async def run_to_end(argv, guardians=None):
    async with forked(argv, guardians=guardians) as tree:
        tree.release()
        return await tree.ended, (await tree.output.read()).decode()


async def test_a_stop_reaches_a_daemon_and_kills_what_outlasts_the_grace(witness):
    async with forked(witness.argv()) as tree:
        tree.release()
        await asyncio.to_thread(witness.wait_for_tree)
        tree.stop(60)
        while len(witness.events("term")) < 3:
            await asyncio.sleep(0.02)
        assert witness.is_locked() and not tree.ended.done()
        tree.stop(0.1)
        assert await tree.ended == Ending(-signal.SIGKILL, "asked", None)
    assert not any(psutil.pid_exists(event.pid) for event in witness.events())


async def test_leftovers_are_stopped_and_the_outcome_is_the_first_process_s(tmp_path):
    leftover = f"setsid sh -c 'trap \"\" TERM; echo $$ > {tmp_path}/pid; exec sleep 60' &"
    ending, _ = await run_to_end(["sh", "-c", f"{leftover} until test -s {tmp_path}/pid; do sleep 0.01; done; exit 3"])
    assert ending == Ending(3, None, None, leftovers=1)
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


async def test_children_may_finish_what_the_first_process_began(tmp_path):
    script = f"seq 50 > >(sleep 0.3; cat > {tmp_path}/filtered; echo flushed)"
    async with forked(["bash", "-c", script], linger=60) as tree:
        tree.release()
        assert (await tree.ended, await tree.output.read()) == (Ending(0, None, None), b"flushed\n")
    assert len((tmp_path / "filtered").read_text().split()) == 50


async def test_a_stop_does_not_wait_for_children_that_linger():
    async with forked(["sh", "-c", "sleep 600 &"], linger=600) as tree:
        tree.release()
        await asyncio.to_thread(eventually, lambda: not psutil.pid_exists(tree.pid))
        tree.stop(600)
        assert await tree.ended == Ending(0, None, None, leftovers=1)


async def test_a_task_does_nothing_until_it_is_released(witness):
    async with forked(witness.argv()) as tree:
        await asyncio.sleep(0.3)
        tree.stop(60)
        tree.release()
        assert (await tree.ended).cause == "asked"
    assert witness.events() == []


async def test_a_release_under_a_lease_that_has_run_out_starts_nothing(witness):
    async with forked(witness.argv()) as tree:
        tree.fence(Lease(now() - 1, now() + 60))
        tree.release()
        assert (await tree.ended).cause == "fenced"
    assert witness.events() == []


async def test_the_fence_cuts_a_longer_grace_short(witness):
    async with forked(witness.argv(), grace=600) as tree:
        tree.release()
        await asyncio.to_thread(witness.wait_for_tree)
        tree.fence(Lease(now(), now() + 0.3))
        assert await asyncio.wait_for(tree.ended, 30) == Ending(-signal.SIGKILL, "fenced", None)
    assert not witness.is_locked()


@pytest.mark.parametrize("harm", ["inner killed", "inner frozen", "both killed", "outer killed"])
async def test_no_process_survives_harm_to_the_guardian(witness, harm):
    async with forked(witness.argv()) as tree:
        tree.release()
        inner, outer = psutil.Process(await asyncio.to_thread(witness.wait_for_tree)).parents()[:2]
        if harm in ("both killed", "outer killed"):
            outer.kill()
        if harm == "outer killed":
            tree.stop(0)
        else:
            inner.send_signal(signal.SIGSTOP if harm == "inner frozen" else signal.SIGKILL)
        assert (await tree.ended).cause == ("asked" if harm == "outer killed" else "unguarded")
        assert not witness.is_locked()


async def test_a_task_that_kills_its_own_group_does_not_reach_the_guardian():
    ending, _ = await run_to_end(["sh", "-c", "kill -9 0"])
    assert ending == Ending(-signal.SIGKILL, None, None)


async def test_a_program_that_cannot_be_executed_is_named():
    ending, _ = await run_to_end(["/no/such/program"])
    assert ending.describe() == "cannot run '/no/such/program': No such file or directory"


async def test_a_task_inherits_no_ignored_signal_and_no_descriptor_of_ours():
    _, output = await run_to_end(["sh", "-c", "grep SigIgn /proc/self/status; ls /proc/$$/fd; true"])
    _, ignored, *descriptors = output.split()
    assert (int(ignored, 16) & 0x7FFFFFFF, descriptors) == (0, ["0", "1", "2"])


async def guardian_of_a_task(guardians):
    ending, output = await run_to_end(["sh", "-c", "echo $PPID; ls /proc/$$/fd; true"], guardians)
    guardian, *descriptors = output.split()
    assert (ending, descriptors) == (Ending(0, None, None), ["0", "1", "2"])
    return psutil.Process(int(guardian))


async def test_a_guardian_takes_the_next_task_and_nothing_that_was_meant_for_the_last(witness):
    with closing(Guardians()) as guardians:
        guardian = await guardian_of_a_task(guardians)
        async with forked(witness.argv(), guardians=guardians) as first:
            first.release()
            await asyncio.to_thread(witness.wait_for_tree)
            first.fence(Lease(now(), now()))
            assert (await first.ended).cause == "fenced"
            async with forked(["sh", "-c", "sleep 0.1; echo $PPID"], guardians=guardians) as second:
                first.stop(0)
                second.release()
                assert (await second.ended, int(await second.output.read())) == (Ending(0, None, None), guardian.pid)
        assert await guardian_of_a_task(guardians) == guardian
    await asyncio.to_thread(guardian.wait, 60)


@pytest.mark.parametrize("harm", ["inner killed", "inner frozen", "outer killed"])
async def test_a_guardian_that_was_harmed_while_idle_gets_no_task(harm):
    with closing(Guardians()) as guardians:
        inner = await guardian_of_a_task(guardians)
        outer = inner.parent()
        (outer if harm == "outer killed" else inner).send_signal(signal.SIGSTOP if "frozen" in harm else signal.SIGKILL)
        await asyncio.to_thread(eventually, lambda: outer.status() == psutil.STATUS_ZOMBIE)
        assert await guardian_of_a_task(guardians) != inner


@pytest.mark.parametrize("harm", [signal.SIGSTOP, signal.SIGKILL])
async def test_a_task_gets_another_guardian_if_its_own_turns_out_to_be_harmed(harm):
    with closing(Guardians()) as guardians:
        inner = await guardian_of_a_task(guardians)
        outer = inner.parent()
        # Frozen, the outer one still looks alive, as it does for a moment after any harm to the inner.
        outer.suspend()
        await asyncio.to_thread(eventually, lambda: outer.status() == psutil.STATUS_STOPPED)
        inner.send_signal(harm)
        await asyncio.to_thread(eventually, lambda: inner.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE))
        assert await guardian_of_a_task(guardians) != inner


def test_tasks_leave_no_descriptor_open_in_the_worker_or_the_guardian():
    async def counts():
        with closing(Guardians()) as guardians:
            guardian = await guardian_of_a_task(guardians)
            before = psutil.Process().num_fds() + guardian.num_fds()
            for _ in range(30):
                await guardian_of_a_task(guardians)
            return before, psutil.Process().num_fds() + guardian.num_fds()

    gc.disable()
    try:
        before, after = uvloop.run(counts())
    finally:
        gc.enable()
    assert after < before + 15


@pytest.mark.parametrize("timeout", [1, 2, 30, 300, 86400])
@pytest.mark.parametrize("grace", [0, 10, 3600])
def test_a_lease_ends_before_the_timeout_and_outlasts_several_heartbeats(timeout, grace):
    lease = Lease.after(0, timeout, grace)
    assert 5 * heartbeat_interval(5, timeout) < lease.term_at <= lease.kill_at < timeout
