"""What `init` fixes for good."""

import uuid

from msgspec import Struct

from attemptlog.base.errors import Misconfigured

LAYOUT_VERSION = 1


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
