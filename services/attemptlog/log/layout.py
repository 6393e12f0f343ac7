"""What `init` fixes for good."""

import uuid
from collections.abc import Awaitable, Callable

from msgspec import Struct

from attemptlog.base.errors import Misconfigured

LAYOUT_VERSION = 1
# The header in which the last record of a batch of decisions names its stream.
STREAM_ID = "attemptlog-stream"
# Asked only if the layout was lost and the other topics do not name the stream.
KnownStreamId = Callable[[], Awaitable[str | None]]


class Layout(Struct, frozen=True):
    version: int
    partitions: int
    stream_id: str

    @classmethod
    def new(cls, partitions: int) -> "Layout":
        return cls(LAYOUT_VERSION, partitions, uuid.uuid4().hex)

    def __post_init__(self) -> None:
        if self.version > LAYOUT_VERSION:
            raise Misconfigured(f"the log has layout {self.version} and this release reads {LAYOUT_VERSION}; upgrade")
