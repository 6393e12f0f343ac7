"""Masking secrets, and reading a result file."""

import os
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from attemptlog.base.errors import BadInput
from attemptlog.worker.output import Masker
from attemptlog.worker.result_file import read_result

WORDS = st.text("abé", min_size=1, max_size=5)


@given(st.lists(WORDS, min_size=1, max_size=3), st.text("abé ", max_size=30), st.data())
def test_no_way_of_cutting_the_output_changes_what_is_masked(secrets, text, data):
    whole, masker = text.encode(), Masker(secrets)
    cuts = sorted({0, len(whole), *data.draw(st.lists(st.integers(0, len(whole))))})
    chunks = [whole[start:end] for start, end in pairwise(cuts)]
    masked = b"".join(map(masker.feed, [*chunks, b""])).decode()
    assert masked == masker.mask(text)
    assert not any(secret in masked for secret in secrets)


def test_only_what_may_begin_a_secret_is_held_back():
    masker = Masker(["hunter2"])
    assert list(map(masker.feed, [b"a hun", b"ter2", b" hunt", b"ing h", b""])) == [
        b"a ",
        b"***",
        b" ",
        b"hunting ",
        b"h",
    ]


def test_the_lines_of_a_secret_are_masked_apart_too():
    assert Masker(["{\n  first-line\n  second-line\n}\n"]).mask("{ first-line second-line }") == "{ *** *** }"


def read(tmp_path, content):
    (tmp_path / "result").write_bytes(content)
    return read_result(tmp_path / "result", Masker(['p"w', "4711"]).mask)


@pytest.mark.parametrize(
    ("content", "kept"),
    [
        (b"\n", None),
        (b"null", b"null"),
        (b' {"rows": [1, 2.5, true]}\n', b'{"rows":[1,2.5,true]}'),
        (rb'{"p\"w": ["is p\u0022w", 4711]}', b'{"***":["is ***","***"]}'),
    ],
)
def test_a_result_is_kept_compact_and_without_secrets(tmp_path, content, kept):
    assert read(tmp_path, content) == kept


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"done", "does not hold one JSON value"),
        (b"1\n2\n", "does not hold one JSON value"),
        (b"NaN", "does not hold one JSON value"),
        (b'"\xff"', "does not hold one JSON value"),
        (b"[" * 5000 + b"]" * 5000, "does not hold one JSON value"),
        (b"[" * 70 + b"]" * 70, "nested more than 64 deep"),
        (b'"%b"' % (b"x" * 300_000), "larger than 262144 bytes"),
        (b"x" * 3_000_000, "larger than 262144 bytes"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_result_is_named(tmp_path, content, problem):
    with pytest.raises(BadInput, match=problem):
        read(tmp_path, content)


def test_a_pipe_in_place_of_the_result_does_not_hang_the_worker(tmp_path):
    os.mkfifo(tmp_path / "result")
    with pytest.raises(BadInput, match="not a regular file"):
        read_result(tmp_path / "result", str)
