"""What a stack costs while nothing happens."""

import time
from typing import Any

from benchmarks.deployment import Deployment
from benchmarks.usage import CpuMeter, progress

_SETTLE_SECONDS = 3
_NOT_OURS = ("kafka", "generator")


def measure(deployment: Deployment, seconds: float) -> dict[str, Any]:
    """In percent of one core. The total leaves out the broker."""
    time.sleep(min(seconds, _SETTLE_SECONDS))
    meter = CpuMeter(deployment.pids())
    time.sleep(seconds)
    percent = {name: round(100 * used / seconds, 2) for name, used in meter.seconds().items()}
    progress(f"idle, in % of a core: {percent}")
    total = sum(share for name, share in percent.items() if name not in _NOT_OURS)
    return {"percent": round(total, 2), "by_process": percent}
