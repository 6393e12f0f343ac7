"""Each kind of fault once. `python -m tests.chaos --faults 300` is the long run."""

import fcntl
import os
import subprocess
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from attemptlog_events.records import Forwarded
from tests.chaos.checks import violations
from tests.chaos.cluster import JOBS
from tests.chaos.jobs import Jobs
from tests.chaos.run import run_chaos

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    # In a thread, which takes the run's namespaces with it when it ends.
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(run_chaos, tmp_path_factory.mktemp("chaos"), faults=None, seed=1).result()
    for shortcoming in outcome.shortcomings:
        warnings.warn(shortcoming, stacklevel=1)
    return outcome


def test_nothing_is_lost_or_doubled(outcome):
    print(*outcome.summary(), sep="\n")
    assert outcome.violations == []


def test_the_faults_met_the_load(outcome):
    assert outcome.resent > 0
    assert outcome.job_attempts >= 2 * JOBS
    assert any(reply.forwarded for reply in outcome.replies)
    assert {reply.archived.archive_reason for reply in outcome.replies if reply.archived} == {"retry", "clear"}


def test_the_checks_notice_a_damaged_stream(outcome):
    def found(records):
        return "\n".join(violations(outcome.replies, records, outcome.published))

    records = outcome.records
    retry = next(reply for reply in outcome.replies if reply.archived)
    others = [record for record in records if getattr(record, "origin", None) != retry.origin]
    rival = replace(retry, live=replace(retry.live, attempt_id=uuid.uuid4()))
    assert "but the stream has None" in found(others)
    assert "a client was told" in found([*others, rival])
    for sign in ("was decided 2 times", "was applied 2 times", "has 2 attempts", "archived the tries"):
        assert sign in found([*records, rival])
    assert "were decided after forwarding" in found([*records, Forwarded(0, records[0].link)])


def test_the_checks_notice_two_attempts_of_a_job_at_once(tmp_path):
    jobs = Jobs(tmp_path)
    with (tmp_path / "job-0" / "lock").open("w") as earlier_attempt:
        fcntl.flock(earlier_attempt, fcntl.LOCK_EX)
        subprocess.run(jobs.registrations()[0]["run"]["argv"], env=os.environ | {"ATTEMPTLOG_TRY_NUMBER": "2"})
    assert list(jobs.violations()) == [f"try 2 of {jobs.tasks[0]} began while an earlier attempt still ran"]
