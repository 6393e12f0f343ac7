"""Free loopback ports."""

import random
import socket
import threading
from collections import deque

from attemptlog.launcher.errors import LaunchError

LOOPBACK = "127.0.0.1"

# Below the range that kernels give to outgoing connections, one of which could take a server's port while it restarts.
_CANDIDATES = range(15000, 32000)
# Not the shared generator: processes that seed it alike would pick the same ports.
_random = random.SystemRandom()
_recently_given: deque[int] = deque(maxlen=1000)
_giving = threading.Lock()


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        # As the servers do, so that connections in TIME_WAIT do not count.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


def free_port() -> int:
    """A loopback port that nothing listens on and that recent calls have not returned."""
    with _giving:
        for port in _random.sample(_CANDIDATES, 200):
            if port not in _recently_given and is_free(port):
                _recently_given.append(port)
                return port
    raise LaunchError(f"Found no free port on {LOOPBACK} between {_CANDIDATES.start} and {_CANDIDATES.stop}.")
