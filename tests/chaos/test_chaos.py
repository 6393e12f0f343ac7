"""Each kind of fault once. `python -m tests.chaos --faults 100` is the long run."""

import uuid

import pytest
from msgspec.structs import replace

from attemptlog_events.records import Forwarded
from tests.chaos.checks import violations
from tests.chaos.run import run_chaos

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    return run_chaos(tmp_path_factory.mktemp("chaos"), faults=None, seed=1)


def test_nothing_is_lost_or_doubled(outcome):
    print(*outcome.summary(), sep="\n")
    assert outcome.violations == []


def test_the_faults_met_the_load(outcome):
    assert outcome.resent > 0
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
