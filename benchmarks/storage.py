"""The bytes that a heartbeat takes in the broker's files."""

import math
from pathlib import Path
from typing import Any

from benchmarks.deployment import deployed
from benchmarks.http_load import back_to_back
from benchmarks.http_suite import HttpSuite
from benchmarks.stack import Servers
from benchmarks.usage import progress

# One connection makes every record a batch of its own, which is the worst case. Many share framing, and compress.
_CONNECTIONS = (1, 256)


def measure(servers: Servers, heartbeats: int) -> list[dict[str, Any]]:
    """For one replica, index files aside. The heartbeats come through the Execution API."""
    if servers.kafka is None:
        progress("Leaving out the bytes per heartbeat: the files of a broker that was started elsewhere are unknown")
        return []
    results = []
    for compression in ("none", "zstd"):
        with deployed(servers, "api+writer+projector", kafka_compression=compression) as deployment:
            suite = HttpSuite("storage", deployment)
            topics = {"commands": deployment.stack.commands_topic, "decisions": deployment.stack.decisions_topic}
            for connections in _CONNECTIONS:
                wanted = heartbeats // 10 if connections == 1 else heartbeats
                each = math.ceil(wanted / connections)
                scripts = [back_to_back([attempt.heartbeat] * each) for attempt in suite.start(connections)]
                before = {name: _stored(servers.kafka.folder, topic) for name, topic in topics.items()}
                sent = suite.run(connections, scripts).calls
                after = {name: _stored(servers.kafka.folder, topic) for name, topic in topics.items()}
                sizes = {name: round((after[name] - before[name]) / sent) for name in topics}
                progress(f"bytes per heartbeat, compression {compression}, {connections} connection(s): {sizes}")
                results.append({"compression": compression, "connections": connections, **sizes})
            suite.check()
    return results


def _stored(broker: Path, topic: str) -> int:
    return sum(segment.stat().st_size for segment in broker.glob(f"node-1.data/{topic}-*/*.log"))
