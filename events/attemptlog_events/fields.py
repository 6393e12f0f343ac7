"""The field types of commands, each with its limits."""

import math
from datetime import datetime
from typing import Annotated, Any, Final

import msgspec
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    StringConstraints,
    WithJsonSchema,
)

from attemptlog_events import limits
from attemptlog_events.times import format_time, parse_time

WITHOUT_NUL: Final = r"^[^\x00]*$"
WITHOUT_NUL_OR_SLASH: Final = r"^[^\x00/]*$"


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


def _check_contents(value: object, depth: int = 0) -> None:
    if isinstance(value, (dict, list)):
        if depth >= limits.PAYLOAD_DEPTH:
            raise ValueError(f"nested more than {limits.PAYLOAD_DEPTH} deep")
        for item in value.values() if isinstance(value, dict) else value:
            _check_contents(item, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("holds NaN or an infinite number, which JSON cannot carry")
    elif isinstance(value, int) and value.bit_length() > 1024:
        raise ValueError("holds an integer of more than 1024 bits")


def _bounded(size: int) -> AfterValidator:
    def check(value: object) -> object:
        # Measured as a decision will spell it, which can be longer than the publisher did.
        if len(msgspec.json.encode(value)) > size:
            raise ValueError(f"larger than {size} bytes as JSON")
        _check_contents(value)
        return value

    return AfterValidator(check)


Name = Annotated[str, StringConstraints(min_length=1, max_length=limits.NAME_CHARACTERS, pattern=WITHOUT_NUL)]
Segment = Annotated[
    str, StringConstraints(min_length=1, max_length=limits.NAME_CHARACTERS, pattern=WITHOUT_NUL_OR_SLASH)
]
Text = Annotated[str, StringConstraints(max_length=limits.TEXT_CHARACTERS, pattern=WITHOUT_NUL)]
Count = Annotated[int, Field(ge=0, le=limits.INTEGER)]
Retries = Annotated[int, Field(ge=0, le=limits.RETRIES)]
TryNumber = Annotated[int, Field(ge=0, le=limits.TRY_NUMBER)]
MapIndex = Annotated[int, Field(ge=-1, le=limits.INTEGER)]
Priority = Annotated[int, Field(ge=-limits.INTEGER, le=limits.INTEGER)]
Token = Annotated[int, Field(ge=1, lt=2**63)]
LockLimit = Annotated[int, Field(ge=1, le=limits.SLOTS_PER_LOCK)]
Locks = Annotated[dict[Name, LockLimit], Field(max_length=limits.LOCKS_PER_TASK)]
Seconds = Annotated[float, Field(ge=0, le=limits.DURATION_SECONDS, allow_inf_nan=False)]
Factor = Annotated[float, Field(allow_inf_nan=False)]
Time = Annotated[
    datetime,
    PlainValidator(parse_time),
    PlainSerializer(format_time, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
Payload = Annotated[Any, _bounded(limits.PAYLOAD_BYTES)]
PayloadObject = Annotated[dict[str, Any], _bounded(limits.PAYLOAD_BYTES)]
Run = Annotated[dict[str, Any], _bounded(limits.RUN_BYTES)]
