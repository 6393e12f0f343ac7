"""The file in which a task may leave one JSON value."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from pydantic import TypeAdapter, ValidationError

from attemptlog.base.errors import BadInput
from attemptlog_events import limits
from attemptlog_events.fields import Payload

_PAYLOAD: TypeAdapter[Any] = TypeAdapter(Payload)
# The limit is on compact JSON, and the file may be indented.
_LARGEST_FILE = 8 * limits.PAYLOAD_BYTES
_TOO_LARGE = f"larger than {limits.PAYLOAD_BYTES} bytes as JSON"


@contextmanager
def result_file() -> Iterator[Path | None]:
    """A path with nothing at it yet, in a folder of this attempt's own. None on a full or read-only disk."""
    try:
        folder = tempfile.TemporaryDirectory(prefix="attemptlog-", ignore_cleanup_errors=True)
    except OSError:
        yield None
        return
    with folder:
        yield Path(folder.name).absolute() / "result.json"


def read_result(path: Path, mask: Callable[[str], str]) -> bytes | None:
    """As compact JSON without secrets, or None if the task left none. Raises BadInput if it cannot be kept."""
    try:
        if not path.exists():
            return None
        if not path.is_file():
            raise _unusable("is not a regular file")
        if path.stat().st_size > _LARGEST_FILE:
            raise _unusable(f"is {_TOO_LARGE}")
        if not (content := path.read_bytes().strip()):
            return None
        return msgspec.json.encode(_PAYLOAD.validate_python(_masked(msgspec.json.decode(content), mask)))
    except OSError as error:
        raise _unusable(f"cannot be read: {error.strerror}") from None
    except ValidationError as error:
        raise _unusable(f"has a value that is refused: {error.errors()[0]['ctx']['error']}") from None
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise _unusable(f"does not hold one JSON value: {error}") from None


def _masked(value: object, mask: Callable[[str], str]) -> object:
    if isinstance(value, dict):
        return {mask(key): _masked(item, mask) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, mask) for item in value]
    # A secret made of digits can have been written as a number.
    return masked if (masked := mask(str(value))) != str(value) else value


def _unusable(problem: str) -> BadInput:
    return BadInput(f"the result was not kept: ATTEMPTLOG_RESULT_FILE {problem}")
