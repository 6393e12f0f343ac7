"""How times, durations, counts and users' text read in a sentence."""

from datetime import UTC, datetime

_QUOTED_CHARACTERS = 200


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def seconds(duration: float) -> str:
    return f"{duration:.3f}".rstrip("0").rstrip(".") + " s"


def counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'' if count == 1 else 's'}"


def quoted(text: str) -> str:
    """On one line and shortened, since an error can be a whole traceback. The decision keeps all of it."""
    line = " ".join(text.split())
    return f'"{line}"' if len(line) <= _QUOTED_CHARACTERS else f'"{line[:_QUOTED_CHARACTERS]}..."'
