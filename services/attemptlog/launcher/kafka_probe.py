"""Asks a broker whether it serves. A client library would need an event loop, and would log every failed try."""

import socket
import struct

from attemptlog.launcher.ports import LOOPBACK

# Metadata (key 3) version 4: correlation id 0, no client id, no topics, no topic creation.
_METADATA_REQUEST = struct.pack(">hhihi?", 3, 4, 0, -1, 0, False)
# Length, correlation id, throttle time, number of brokers.
_RESPONSE_START = struct.Struct(">iiii")


def brokers_known_to(port: int, cluster_id: str) -> int:
    """How many live brokers the one on `port` lists; 0 if it does not answer, or belongs to another cluster."""
    try:
        with socket.create_connection((LOOPBACK, port), timeout=2) as connection, connection.makefile("rb") as reply:
            connection.sendall(struct.pack(">i", len(_METADATA_REQUEST)) + _METADATA_REQUEST)
            length, _, _, brokers = _RESPONSE_START.unpack(reply.read(_RESPONSE_START.size))
            rest = reply.read(max(0, min(length + 4 - _RESPONSE_START.size, 65_536)))
    except (OSError, struct.error):
        return 0
    return int(brokers) if cluster_id.encode() in rest else 0
