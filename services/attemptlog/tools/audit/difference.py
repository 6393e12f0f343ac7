"""Finding the first field in which two decisions differ."""

from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec


class Difference(NamedTuple):
    field: str
    expected: Any
    found: Any


def decision_difference(expected: bytes, found: bytes) -> Difference | None:
    """Messages are for people, and a release may reword them."""
    return _first("", *(msgspec.json.decode(value) | {"message": None} for value in (expected, found)))


def _first(path: str, expected: Any, found: Any) -> Difference | None:
    if isinstance(expected, dict) and isinstance(found, dict):
        parts = [(f"{path}.{name}", expected.get(name), found.get(name)) for name in expected | found]
    elif isinstance(expected, list) and isinstance(found, list):
        parts = [(f"{path}[{index}]", *pair) for index, pair in enumerate(zip_longest(expected, found))]
    elif type(expected) is type(found) and expected == found:
        return None
    else:
        return Difference(path.removeprefix("."), expected, found)
    return next(filter(None, (_first(*part) for part in parts)), None)
