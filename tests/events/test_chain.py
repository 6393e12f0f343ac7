import pytest

from attemptlog_events import Chain, ChainBroken, Checkpoint, limits
from attemptlog_events.chain import NewerRelease, digest
from attemptlog_events.records import Forwarded, Link, encode_record

GENESIS = Checkpoint.genesis(0)


def branch(count, after=(), variant=1):
    """`count` records that follow `after`. Another variant is another writer's opinion."""
    records = list(after)
    for _ in range(count):
        parent = digest(records[-1]) if records else GENESIS.hash
        records.append(encode_record(Forwarded(variant, Link(1, 1, len(records) + 1, len(records), "", parent))))
    return records[len(after) :]


def accepted(stored):
    chain = Chain(GENESIS)
    return [value for offset, value in enumerate(stored) if chain.read(offset, value) is not None]


MAIN = branch(6)


def test_a_repeated_batch_is_skipped_and_its_new_tail_accepted():
    assert accepted([*MAIN[:3], *MAIN[1:5], *MAIN[:2], MAIN[5]]) == MAIN


def test_a_losing_branch_is_skipped_even_where_it_is_longer():
    loser = branch(4, MAIN[:1], variant=2)
    assert accepted([*MAIN[:2], *loser, *MAIN[2:]]) == MAIN


@pytest.mark.parametrize(
    ("stored", "problem"),
    [
        ([*MAIN[:2], *MAIN[3:]], "offset 2: .* number 3 is missing"),
        ([MAIN[0], *branch(1, MAIN[:1], variant=2), *MAIN[2:]], "offset 2: .* offset 1; one of the two was altered"),
        ([MAIN[0], b"junk"], "offset 1: the record is not a decision"),
        ([MAIN[0], b'{"kind": "forwarded", "x": "\xff"}'], "offset 1: the record is not a decision"),
        (MAIN[1:], "offset 0: .* number 1 is missing"),
    ],
)
def test_damage_halts_the_reader_at_its_offset(stored, problem):
    with pytest.raises(ChainBroken, match=problem):
        accepted(stored)


def test_a_gap_in_offsets_halts_the_reader():
    chain = Chain(GENESIS)
    chain.read(0, MAIN[0])
    with pytest.raises(ChainBroken, match="offset 1: the record is missing"):
        chain.read(2, MAIN[1])


def test_a_branch_longer_than_any_batch_is_no_loser():
    with pytest.raises(ChainBroken):
        accepted([MAIN[0], *branch(limits.BATCH_RECORDS + 2, variant=2)])


@pytest.mark.parametrize("kind", [b"forwarded", b"unheard-of"])
def test_a_newer_format_asks_for_an_upgrade(kind):
    with pytest.raises(NewerRelease, match="format 99"):
        accepted([MAIN[0].replace(b'"format":1', b'"format":99').replace(b"forwarded", kind)])
