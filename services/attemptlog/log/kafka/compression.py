"""Choosing how each batch is compressed."""

import time
from collections.abc import Sequence

from aiokafka.record.default_records import DefaultRecordBatch

from attemptlog.log.interface import Message

_CODECS = {
    "none": DefaultRecordBatch.CODEC_NONE,
    "gzip": DefaultRecordBatch.CODEC_GZIP,
    "lz4": DefaultRecordBatch.CODEC_LZ4,
    "zstd": DefaultRecordBatch.CODEC_ZSTD,
}
# About 3% of a core. Beginning a gzip stream costs as much as compressing `_BYTES_FOR_A_BATCH`.
_BYTES_A_SECOND = 600_000
_BYTES_FOR_A_BATCH = 1500
_MOST_SAVED = 256 * 1024


class Compression:
    """`auto` is gzip, which all consumers read, within a budget: it saves disk at rest and spares CPU under load."""

    def __init__(self, setting: str) -> None:
        self._setting = setting
        # Told of this, aiokafka checks at its start that the codec is installed.
        self.fixed = None if setting in ("auto", "none") else setting
        self._budget = float(_MOST_SAVED)
        self._counted_at = time.monotonic()

    def codec_for(self, messages: Sequence[Message]) -> int:
        name = self._setting
        if name == "auto":
            name = "gzip" if self._affords(_BYTES_FOR_A_BATCH + sum(len(it.value) for it in messages)) else "none"
        return int(_CODECS[name])

    def _affords(self, cost: int) -> bool:
        now = time.monotonic()
        saved = min(_MOST_SAVED, self._budget + (now - self._counted_at) * _BYTES_A_SECOND)
        # A batch that goes uncompressed is charged too, so that under lasting load none is compressed.
        self._budget, self._counted_at = max(0.0, saved - cost), now
        return cost <= saved
