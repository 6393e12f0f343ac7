"""Which partition a task belongs to."""

from functools import lru_cache

from aiokafka.partitioner import murmur2


@lru_cache(maxsize=16384)
def partition_of(key: str, partitions: int) -> int:
    """Where Java's and aiokafka's producers put a record with this key."""
    return int(murmur2(key.encode()) & 0x7FFFFFFF) % partitions
