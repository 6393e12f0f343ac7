"""Reading and writing times. The grammar is spelled out so that it is the same on every Python version."""

import re
from datetime import UTC, datetime, timedelta, timezone
from typing import Final

from attemptlog_events import limits

EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_END: Final = datetime(limits.LAST_YEAR + 1, 1, 1, tzinfo=UTC)
_LAST_MILLISECOND: Final = (_END - EPOCH) // timedelta(milliseconds=1) - 1
_ISO_TIME: Final = re.compile(
    r"(\d{4})-?(\d\d)-?(\d\d)(?:[T ](\d\d):?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?"
    r" ?(Z|UTC|GMT|([+-])(\d\d)(?::?([0-5]\d))?)?)?",
    re.ASCII | re.IGNORECASE,
)
_EXAMPLE: Final = "such as 2026-01-01T00:00:00Z"


def parse_time(value: object) -> datetime:
    """An ISO 8601 time with a zone, as UTC. Raises ValueError, saying why, for anything else."""
    if isinstance(value, str):
        value = _read(value)
    if not isinstance(value, datetime):
        raise ValueError(f"expected an ISO 8601 time {_EXAMPLE}")
    if value.utcoffset() is None:
        raise ValueError("the time has no zone; add Z or an offset such as +02:00")
    if not EPOCH <= value < _END:
        raise ValueError(f"the year must be {limits.FIRST_YEAR} to {limits.LAST_YEAR}")
    return value.astimezone(UTC)


def _read(text: str) -> datetime | None:
    match = _ISO_TIME.fullmatch(text.strip())
    if match is None:
        return None
    *parts, fraction, zone, sign, hours, minutes = match.groups()
    year, month, day, hour, minute, second = (int(part or 0) for part in parts)
    offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
    try:
        tzinfo = timezone(-offset if sign == "-" else offset) if zone else None
        return datetime(year, month, day, hour, minute, second, int((fraction or "")[:6].ljust(6, "0")), tzinfo)
    except ValueError:
        raise ValueError(f"no such date or time; expected one {_EXAMPLE}") from None


def from_milliseconds(timestamp: int) -> datetime:
    """A broker's timestamp as a time, held within the range in which no sum of ours overflows."""
    return EPOCH + timedelta(0, 0, 0, min(max(timestamp, 0), _LAST_MILLISECOND))


def format_time(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")
