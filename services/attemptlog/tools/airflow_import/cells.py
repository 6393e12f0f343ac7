"""Reading single values, as a database driver or a CSV export spells them. Each raises ValueError, saying why."""

import json
import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Final
from uuid import UUID

_NULLS: Final = frozenset({"", "null", "none", "\\n", "(null)", "[null]", "<null>", "nan", "nat"})
_FLAGS: Final = {"t": True, "true": True, "1": True, "1.0": True, "f": False, "false": False, "0": False}
# Three zeros after a point or a comma could as well be a thousand.
_INTEGER: Final = re.compile(r"([+-]?[0-9]{1,18})(?:[.,](?:0|00|0{4,}))?")
_GROUPED: Final = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")
_ISO_TIME: Final = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}")
# What stands between other programs' zones and ISO 8601: a space before the offset, or a name for UTC.
_LOOSE_ZONE: Final = re.compile(r" (?=[+-])| ?(Z|UTC|GMT)$", re.IGNORECASE)
_REFORMATTED: Final = "a spreadsheet may have reformatted it, so export again or open the column as text"
_SPREADSHEET_CELL: Final = range(32000, 32768)


def is_null(value: object) -> bool:
    return value is None or (isinstance(value, str) and len(value) < 12 and value.strip().lower() in _NULLS)


def word(value: object) -> str:
    return str(value).strip()


def integer(value: object) -> int:
    if isinstance(value, int):
        return value
    if match := _INTEGER.fullmatch(word(value)):
        return int(match[1])
    raise ValueError(f"is not a plain whole number; {_REFORMATTED}")


def seconds(value: object) -> float:
    text = word(value)
    if _GROUPED.fullmatch(text):
        raise ValueError(f"could have a decimal comma or a thousands separator; {_REFORMATTED}")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise ValueError(f"is not a plain number; {_REFORMATTED}")
    return number


def flag(value: object) -> bool:
    if (found := _FLAGS.get(word(value).lower())) is None:
        raise ValueError(f"is neither true nor false; {_REFORMATTED}")
    return found


def uuid(value: object) -> UUID:
    try:
        return UUID(word(value))
    except ValueError:
        raise ValueError("is not a UUID") from None


def time(value: object) -> datetime:
    """Without a zone if the source gave none."""
    if isinstance(value, datetime):
        return value
    text = word(value)
    if _ISO_TIME.match(text):
        with suppress(ValueError):
            return datetime.fromisoformat(_LOOSE_ZONE.sub(lambda zone: "Z" if zone[1] else "", text))
    raise ValueError(f"is not a time such as 2026-01-31 12:00:00+00; {_REFORMATTED}")


def in_utc(value: datetime) -> datetime:
    try:
        return value.replace(tzinfo=UTC) if value.tzinfo is None else value.astimezone(UTC)
    except OverflowError:
        return value.replace(tzinfo=UTC)


def document(value: object) -> Any:
    text = value if isinstance(value, str | bytes) else str(value)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if len(text) in _SPREADSHEET_CELL:
            raise ValueError("is cut off, as a spreadsheet cuts a cell at 32,767 characters; export again") from None
        raise ValueError(f"is not JSON ({error})") from None


def binary(value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    try:
        return bytes.fromhex(word(value).removeprefix("\\x").removeprefix("0x"))
    except ValueError:
        raise ValueError("is not binary data in hexadecimal, such as \\x789c") from None
