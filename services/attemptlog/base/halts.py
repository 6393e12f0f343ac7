"""The partitions that this process cannot go on with until someone acts. Its other partitions carry on."""

from attemptlog.base.metrics import PARTITION_HALTED

_reasons: dict[tuple[str, int], str] = {}


def halt(service: str, partition: int, reason: str) -> None:
    _reasons[service, partition] = reason
    PARTITION_HALTED.labels(service, str(partition)).set(1)


def resume(service: str, partition: int) -> None:
    """The partition goes on, or is no longer this process's."""
    if _reasons.pop((service, partition), None) is not None:
        PARTITION_HALTED.labels(service, str(partition)).set(0)


def of(service: str) -> dict[int, str]:
    return {partition: reason for (halting, partition), reason in _reasons.items() if halting == service}


def halted(in_place_of_reasons: str | None = None) -> list[str]:
    return [
        f"{service}: partition {partition}: {in_place_of_reasons or reason}"
        for (service, partition), reason in sorted(_reasons.items())
    ]
