"""Hypothesis strategies for commands."""

from hypothesis import strategies as st

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3),
    max_leaves=8,
)
EXTREMES = st.sampled_from(
    [
        0,
        -1,
        2**31 - 1,
        2**31,
        2**64,
        1e308,
        5e-324,
        315619200,
        "",
        "\x00",
        "x" * 512,
        "💥" * 512,
        "x" * 9000,
        [],
        {},
        "9000-12-31T23:59:59Z",
        "1970-01-01T00:00:00Z",
        "0001-01-01T00:00:00+14:00",
        "9999-12-31T23:59:59-14:00",
        {"\x00": "\x00"},
        10**300,
        "00000000-0000-0000-0000-000000000000",
    ]
)
